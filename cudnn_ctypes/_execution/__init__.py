"""From an array function's arguments to launches, for any operation."""
