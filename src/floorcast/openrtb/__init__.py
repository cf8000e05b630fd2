"""OpenRTB bid requests."""
