"""cuDNN's enums and prototypes, as its headers have them."""
