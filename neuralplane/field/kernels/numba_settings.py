"""How the CPU kernels are compiled. Each thread owns what it writes, so results do not depend on their number."""

from typing import Any

import numba
import numpy as np

f32 = np.float32
kernel = numba.njit(parallel=True, cache=True, fastmath={"contract", "nsz"}, error_model="numpy")
serial = numba.njit(cache=True, fastmath={"contract", "nsz"}, error_model="numpy")
# Helpers are cached inside the kernels that call them. Without entry points of their own, they compile much faster.
_inner: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
helper = numba.njit(fastmath={"contract", "nsz"}, **_inner)
summing = numba.njit(fastmath={"contract", "nsz", "reassoc"}, **_inner)
