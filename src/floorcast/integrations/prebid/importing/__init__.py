"""The stages of `floorcast import prebid`."""
