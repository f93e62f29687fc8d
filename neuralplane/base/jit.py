"""The Numba settings of kernels that `parallel_map` runs, one call to a thread."""

import numba

kernel = numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
