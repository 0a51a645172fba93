"""What both engines share: each is a TFLite interpreter, with the same tensors and nodes."""
