"""Sets the interpreter up for `monitor run`, which has its process to itself."""

import asyncio
import ctypes
import gc
import sys
from collections.abc import Callable
from contextlib import suppress

_ALLOCATIONS_PER_COLLECTION = 20_000  # At Python's 700, calls in flight are scanned many times.
_M_MMAP_THRESHOLD = -3
_LARGE_BLOCK_BYTES = 1 << 20
_M_TRIM_THRESHOLD = -1
_SPARE_HEAP_BYTES = 8 << 20


def tune_process() -> Callable[[], asyncio.AbstractEventLoop] | None:
    """Tune the garbage collector and the allocator, and return the fastest event loop's factory."""
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):
            mallopt = ctypes.CDLL(None).mallopt
            # After it has freed one large block, glibc would keep all later ones in the process.
            mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK_BYTES)
            # That alone would make it hand the heap's top back, and fault it in, for every batch.
            mallopt(_M_TRIM_THRESHOLD, _SPARE_HEAP_BYTES)
    with suppress(ImportError):  # It comes with the `fast` extra.
        import uvloop

        return uvloop.new_event_loop
    return None


def release_freed_memory() -> None:
    """Hand back the gaps in glibc's heap, which Python's small objects can't make use of."""
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):
            ctypes.CDLL(None).malloc_trim(0)
