"""Frozen TensorFlow graphs, read with the protobuf classes of the `tensorboard` package."""
