"""Batch, instance, layer and RMS normalization."""
