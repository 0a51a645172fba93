"""The TFLite C API, libtensorflowlite_c."""
