"""Deviations that a kernel's author accepts: reading their list, applying it, and drafting it."""
