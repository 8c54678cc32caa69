"""The installation and the driver."""

from cudnn_ctypes._device import cuda
from cudnn_ctypes._install import elf, files, hardware, loader, search, toolkit
from cudnn_ctypes._install.problem import Problem, cuda_version_text, cudnn_version_text

__all__ = [
    "Problem",
    "cuda",
    "cuda_version_text",
    "cudnn_version_text",
    "elf",
    "files",
    "hardware",
    "loader",
    "search",
    "toolkit",
]
