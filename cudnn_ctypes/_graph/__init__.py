"""cuDNN's graph API: pointwise and resample nodes, their plans and their launches."""
