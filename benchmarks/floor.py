"""A bound step's launches in a C loop. Needs a C compiler."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

from cudnn_ctypes import raw
from cudnn_ctypes._device import cuda

REPEATS = 20  # in one call of the loop


@functools.cache
def _library():
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("floor.c"), f"{folder}/floor.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        return ctypes.CDLL(library)


def c_loop(bind):
    """Return the loop for the step that `bind()` gives, and the number of its launches.

    A later loop replaces this one.
    """
    library, launches = _library(), []

    def spying(find):
        def spy(name):
            def function(*arguments):
                launches.append((find(name), arguments))
                return find(name)(*arguments)

            is_launch = not any(word in name for word in ("Desc", "Attribute", "Finalize", "Ctx"))
            return function if is_launch else find(name)

        return spy

    bind()  # so that the choice of an engine is made
    with (
        mock.patch.object(raw, "undeclared", spying(raw.undeclared)),
        mock.patch.object(cuda, "symbol", spying(cuda.symbol)),
    ):
        step = bind()
    step()
    library.forget()
    for function, arguments in launches:
        library.name(function)
        library.record(*arguments)

    def loop(_alive=step):
        assert library.repeat(REPEATS) == 0

    return loop, len(launches)
