"""Running many cases, sweeps and hunts on worker processes."""
