"""Have glibc keep freed memory, in the processes that are ours alone.

Each task frees what the next one needs again, and fresh pages from the system cost more than most kernels.
"""

import ctypes

# The codes of `mallopt`, with the variables that mean the same.
_SETTINGS = [
    (-1, "MALLOC_TRIM_THRESHOLD_", 2**26),
    (-2, "MALLOC_TOP_PAD_", 2**26),
    (-3, "MALLOC_MMAP_THRESHOLD_", 2**25),
]
ENVIRONMENT = {variable: str(size) for _, variable, size in _SETTINGS}


def keep_freed_memory() -> None:
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for code, _, size in _SETTINGS:
            mallopt(code, size)
