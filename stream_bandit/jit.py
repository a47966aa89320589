"""Compiles and caches numba kernels.

A `kernel` is a function over numpy records that other kernels may call. An entry point is a
compiled function that Python calls. It takes the address of its state, because numba unboxes an
integer several times faster than an array.
"""

import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.extending import intrinsic, register_jitable

type Record = Any
type Records = Any
type Fields = list[tuple[Any, ...]]


def build_record_type(fields: Fields) -> np.dtype[np.void]:
    """Return an aligned record type, which numba reads without byte-wise loads."""
    return np.dtype(fields, align=True)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a function callable from compiled code. It may not allocate."""
    # Without reference counts and division checks, LLVM turns these into straight-line code.
    options = {"_nrt": False, "error_model": "numpy", "forceinline": True}
    return cast(Function, register_jitable(no_cfunc_wrapper=True, **options)(function))


def _build_record_view(_context: Any, address: Any, dtype: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return dtype.dtype(address, dtype), generate_code


def _build_records_view(_context: Any, address: Any, count: Any, dtype: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.return_type)(context, builder)
        item_size = context.get_constant(numba.intp, dtype.dtype.size)
        data = builder.inttoptr(arguments[0], array.data.type)
        layout = {"shape": [arguments[1]], "strides": [item_size], "itemsize": item_size}
        context.populate_array(array, data=data, meminfo=None, **layout)
        return array._getvalue()

    return dtype.dtype[::1](address, count, dtype), generate_code


# For compiled code only. They view the memory at an address, which the caller must keep alive.
view_record: Callable[[int, np.dtype[np.void]], Record] = intrinsic(_build_record_view)
view_records: Callable[[int, int, np.dtype[np.void]], Records] = intrinsic(_build_records_view)


def compile_entry_point[Function: Callable[..., Any]](
    function: Function, signature: str, *, variant: str = "", nogil: bool = False
) -> Function:
    """Compile `function` now, or load it from the disk cache.

    The result skips numba's type dispatch, so callers must pass exactly what `signature` names.
    `variant` distinguishes the cache entries of closures that share their source lines.
    """
    # numba invalidates its cache on edits to the function's own file, but not to the kernels that
    # it calls. The digest in the name covers those.
    function.__qualname__ = f"{function.__name__}_{variant}_{_compute_source_digest():08x}"
    options = {"error_model": "numpy", "nogil": nogil, "no_cfunc_wrapper": True}
    try:
        dispatcher = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the package nor the home directory is writable.
        dispatcher = numba.njit(**options)(function)
    _dispatchers.append(dispatcher)
    return cast(Function, dispatcher.compile(signature))


_dispatchers: list[object] = []  # An entry point is valid only while its dispatcher exists.


@functools.cache
def _compute_source_digest() -> int:
    """Return a checksum of the modules that can define kernels: those that import this one."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return zlib.crc32(b"".join(source for source in sources if b"stream_bandit.jit" in source))
