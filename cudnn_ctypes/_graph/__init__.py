"""cuDNN's graph API: descriptors, engines and their knobs, plans and launches."""
