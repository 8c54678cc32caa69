"""Finds out which cuDNN loads, whether it runs, and why not.

Whatever loads cuDNN or the driver runs in a child process (`probe`), which may abort or hang.
"""
