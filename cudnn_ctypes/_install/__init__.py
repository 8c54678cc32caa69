"""What is installed, and what is wrong with it. The loader and `report` share these checks."""
