"""What the suite can test."""
