"""What cuDNN's legacy calls share: the handle, descriptors and the record of a call."""
