"""Compiling the repairs, with the NVRTC that cuDNN itself uses.

cuda.core would take the NVRTC of the bindings' CUDA version, which may be neither installed nor
known to the driver.
"""

import ctypes
import functools
from importlib import resources

import numpy as np

from cudnn_ctypes._arguments import DType
from cudnn_ctypes._device import cuda
from cudnn_ctypes._errors import LibraryError, MachineLimitError
from cudnn_ctypes._install import loader

THREADS = 256  # in a block
_C_TYPES = {"float16": "Half", "bfloat16": "BFloat", "float32": "float", "float64": "double"}
# The bounds keep the rare mending from taking the registers that the scan's threads need.
_ENTRY = f"""
extern "C" __global__ void __launch_bounds__({THREADS}, 4) repair(Call call, Settings settings) {{
    REPAIR(call, settings);
}}
"""
_ADVICE = 'engine="legacy" runs without it, and gives cuDNN\'s own results'


def source(package: str, function: str, dtype: DType) -> tuple[str, list[str]]:
    """A kernel that calls one function of a package's repairs, and the compiler's options."""
    paths = (resources.files(name) / "repairs.cu" for name in (__package__, package))
    largest = float(np.nextafter(dtype.type(np.inf), dtype.type(0)))
    macros = {"ELEMENT": _C_TYPES[dtype.name], "LARGEST": largest, "REPAIR": function}
    options = ["-std=c++17", *(f"-D{name}={value}" for name, value in macros.items())]
    return "".join(path.read_text() for path in paths) + _ENTRY, options


def compiled(package: str, function: str, dtype: DType, capability: tuple[int, int]) -> bytes:
    """Machine code for a GPU, or for one that is newer than NVRTC, PTX for the driver to finish."""
    wanted = 10 * capability[0] + capability[1]
    try:
        nvrtc, known = loader.nvrtc(), loader.nvrtc_architectures()
    except LibraryError as error:
        raise MachineLimitError(
            f"cuDNN's result needs a repair, and so NVRTC; {_ADVICE}. {error}"
        ) from None
    if wanted < min(known):
        raise MachineLimitError(f"NVRTC cannot compile a repair for sm_{wanted}; {_ADVICE}")
    nearest = max(number for number in known if number <= wanted)
    kind, target = ("CUBIN", "sm") if nearest == wanted else ("PTX", "compute")
    text, options = source(package, function, dtype)
    words = [option.encode() for option in (*options, f"-arch={target}_{nearest}")]
    program = ctypes.c_void_p()

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
        nvrtc[f"nvrtcGet{what}"](program, result := ctypes.create_string_buffer(size.value))
        return result.raw

    nvrtc.nvrtcCreateProgram(ctypes.byref(program), text.encode(), function.encode(), 0, None, None)
    try:
        if nvrtc.nvrtcCompileProgram(program, len(words), (ctypes.c_char_p * len(words))(*words)):
            log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise LibraryError(f"NVRTC failed to compile the repair {function}: {log}")
        return fetch(kind)
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


@functools.cache
def kernel(package: str, function: str, dtype: DType, ordinal: int) -> ctypes.c_void_p:
    """Load a repair on the active device, for good: users' CUDA graphs may refer to it."""
    code = compiled(package, function, dtype, cuda.capability(ordinal))
    with cuda.outside_capture():
        module = cuda.call("cuModuleLoadData", code)
        return ctypes.c_void_p(int(cuda.call("cuModuleGetFunction", module, b"repair")))
