"""Models on disk: their versions, manifests and pause, and the embedded engine that runs them."""
