"""What a healthy GPU or installation cannot do. These explain a refusal, and never cause one."""

from cudnn_ctypes._arguments import DType
from cudnn_ctypes._device import cuda
from cudnn_ctypes._errors import LibraryError
from cudnn_ctypes._install import loader


def of_dtype(dtype: DType, ordinal: int) -> str | None:
    """Why cuDNN may refuse any call in a dtype."""
    major, minor = cuda.capability(ordinal)
    if dtype.name == "bfloat16" and major < 8:
        return f"bfloat16 needs compute capability 8.0, and this GPU has {major}.{minor}"
    return None


def of_graphs(dtype: DType, ordinal: int) -> str | None:
    """Why the graph API may have no engine, or fail to compile one."""
    major, minor = cuda.capability(ordinal)
    if major < 7:
        return f"the graph API's engines need compute capability 7.0, not {major}.{minor}"
    if reason := of_dtype(dtype, ordinal):
        return reason
    try:
        known = loader.nvrtc_architectures()
    except LibraryError as error:
        return f"the graph API compiles its kernels with NVRTC. {error}"
    if 10 * major + minor not in known:
        return f"the NVRTC that cuDNN uses cannot compile for compute capability {major}.{minor}"
    return None
