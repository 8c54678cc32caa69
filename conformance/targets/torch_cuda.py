"""The target `torch-cuda`."""

import torch

from conformance.targets.torch_kernels import Kernels

if not torch.cuda.is_available():
    _why = "sees no GPU" if torch.version.cuda else "was built without CUDA"
    raise NotImplementedError(f"PyTorch {torch.__version__} {_why}.")

ENVIRONMENT = {
    "torch": torch.__version__,
    "torch_cuda": torch.version.cuda,
    "gpu": torch.cuda.get_device_name(),
}

__getattr__ = Kernels("cuda").__getattribute__  # its methods are this module's functions
