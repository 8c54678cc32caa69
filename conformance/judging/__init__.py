"""From a target's outputs to a case's status."""
