"""Convolution, and its gradients for the data and for the filter."""
