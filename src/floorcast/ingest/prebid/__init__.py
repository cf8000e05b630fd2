"""Translates Prebid.js events."""
