"""The stages of `floorcast export prebid`."""
