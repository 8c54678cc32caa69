"""One folder for each operation: its functions, objects, calls, hazards and repairs."""
