"""The machine that the command runs on: its files, streams, limits and description."""
