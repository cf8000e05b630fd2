"""Prebid: its events in, and floors files out."""
