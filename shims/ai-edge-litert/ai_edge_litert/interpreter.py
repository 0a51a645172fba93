from tflite_c.compat import *  # noqa: F403
