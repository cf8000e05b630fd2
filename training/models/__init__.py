"""What every model shares, and one file for each model."""
