"""A fault of an installation, and how versions are written."""

from typing import NamedTuple


class Problem(NamedTuple):
    """One fault. The loader passes it to an exception as the only argument."""

    kind: str
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause}. {self.remedy}."


def cudnn_version_text(version: int) -> str:
    """Write 91900 as 9.19.0. Before cuDNN 9 the major version counted thousands."""
    major, rest = divmod(version, 10000 if version >= 10000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"


def cuda_version_text(version: int) -> str:
    """Write 13010 as 13.1."""
    return f"{version // 1000}.{version % 1000 // 10}"
