"""Floors files for Prebid.js and Prebid Server."""
