"""Models, losses, the training loop and export. The only home of TensorFlow code."""
