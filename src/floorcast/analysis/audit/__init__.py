"""What the current floors do, from logs that hold no experiment. It needs no model."""
