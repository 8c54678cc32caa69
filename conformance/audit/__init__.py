"""Checking the calls that a program made: from cuDNN's API log to cases, verdicts and remedies."""
