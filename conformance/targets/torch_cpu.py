"""The target `torch-cpu`."""

import torch

from conformance.targets.torch_kernels import Kernels

ENVIRONMENT = {"torch": torch.__version__, "simd": torch.backends.cpu.get_cpu_capability()}

__getattr__ = Kernels("cpu").__getattribute__  # its methods are this module's functions
