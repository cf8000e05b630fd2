"""OpenRTB, Prebid and Google Ad Manager."""
