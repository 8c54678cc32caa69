"""Compiling the kernels that repair or compare, with the NVRTC that cuDNN itself uses.

cuda.core would take the NVRTC of the bindings' CUDA version, which may be neither installed nor
known to the driver.
"""

import ctypes
import functools
import struct
from collections.abc import Mapping
from importlib import resources
from typing import NamedTuple

from cudnn_ctypes._arguments import DType, float_limits
from cudnn_ctypes._device import cuda
from cudnn_ctypes._device.launches import Launch
from cudnn_ctypes._errors import LibraryError, MachineLimitError
from cudnn_ctypes._install import loader

THREADS = 256  # in a block
_C_TYPES = {
    "float16": "Half",
    "bfloat16": "BFloat",
    "float32": "float",
    "float64": "double",
    "int8": "signed char",
}
# The bounds keep a kernel's rare path from taking the registers that its common one needs.
_ENTRY = f"""
extern "C" __global__ void __launch_bounds__({THREADS}, 4) entry(Call call, Settings settings) {{
    FUNCTION(call, settings);
}}
"""
_ADVICE = 'engine="legacy" runs without it, and gives cuDNN\'s own results'


class Source(NamedTuple):
    """A function that takes a `Call` and `Settings`, which its files define."""

    files: tuple[tuple[str, str], ...]  # each one's package and name
    function: str
    dtype: DType

    def text(self) -> str:
        files = (__package__, "elements.cu"), *self.files
        return "".join((resources.files(p) / name).read_text() for p, name in files) + _ENTRY

    def options(self) -> list[str]:
        largest = 127 if self.dtype.kind == "i" else float(float_limits(self.dtype).max)
        macros = {"ELEMENT": _C_TYPES[self.dtype.name], "LARGEST": largest}
        macros["FUNCTION"] = self.function
        return ["-std=c++17", *(f"-D{name}={value}" for name, value in macros.items())]


def compiled(source: Source, capability: tuple[int, int]) -> bytes:
    """Machine code for a GPU, or for one that is newer than NVRTC, PTX for the driver to finish."""
    wanted = 10 * capability[0] + capability[1]
    try:
        nvrtc, known = loader.nvrtc(), loader.nvrtc_architectures()
    except LibraryError as error:
        raise MachineLimitError(
            f"cuDNN's result needs a repair or a check, and so NVRTC; {_ADVICE}. {error}"
        ) from None
    if wanted < min(known):
        raise MachineLimitError(f"NVRTC cannot compile for sm_{wanted}; {_ADVICE}")
    nearest = max(number for number in known if number <= wanted)
    kind, target = ("CUBIN", "sm") if nearest == wanted else ("PTX", "compute")
    text, function = source.text(), source.function
    words = [option.encode() for option in (*source.options(), f"-arch={target}_{nearest}")]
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
            raise LibraryError(f"NVRTC failed to compile {function}: {log}")
        return fetch(kind)
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


@functools.cache
def kernel(source: Source, ordinal: int) -> ctypes.c_void_p:
    """Load a kernel on the active device, for good: users' CUDA graphs may refer to it."""
    code = compiled(source, cuda.capability(ordinal))
    with cuda.outside_capture():
        module = cuda.call("cuModuleLoadData", code)
        return ctypes.c_void_p(int(cuda.call("cuModuleGetFunction", module, b"entry")))


def packed(*values: float) -> bytes:
    """A C struct of doubles and 64-bit integers."""
    return struct.pack("".join("d" if isinstance(v, float) else "q" for v in values), *values)


def prepared(
    loaded: ctypes.c_void_p,
    threads: int,
    call: bytes,
    settings: bytes,
    stream: ctypes.c_void_p | None = None,
    places: Mapping[int, tuple[int, int]] = {},
) -> Launch:
    """A kernel's launch. `places` has each address's buffer and offset, by its byte in `call`."""
    structs = [ctypes.create_string_buffer(data) for data in (call, settings)]
    arguments = (ctypes.c_void_p * 2)(*map(ctypes.addressof, structs))
    grid = -(-threads // THREADS), 1, 1, THREADS, 1, 1
    sizes, launch = map(ctypes.c_uint.from_param, (*grid, 0)), cuda.symbol("cuLaunchKernel")
    start = functools.partial(launch, loaded, *sizes, stream, ctypes.byref(arguments), None)
    vars(start)["structs"] = structs  # it has only their addresses
    slots = [(ctypes.c_void_p.from_buffer(structs[0], at), *place) for at, place in places.items()]
    return Launch(start, functools.partial(cuda.check, "cuLaunchKernel"), slots)
