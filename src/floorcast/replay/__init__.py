"""The online estimators that `floorcast replay` scores."""
