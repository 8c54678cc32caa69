"""The error that the command line reports without a traceback."""


class UsageError(Exception):
    """A wrong argument or an unusable file. The message names the cause, and the exit code is 2."""
