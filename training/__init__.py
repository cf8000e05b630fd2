"""Models, losses, the training loop and export. The only home of TensorFlow code."""

import os

from floorcast.quiet import silenced

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
with silenced():
    import tensorflow

    tensorflow.get_logger().setLevel("ERROR")
    tensorflow.config.list_physical_devices()
