"""Checks activation, pooling and softmax against CPU references."""
