"""The GPU's side: the driver, memory, and every library's arrays."""
