"""Keeps enough of SQLite's disk free that rows can still be deleted when it is full.

A deletion is a write too: it needs room in the write-ahead log before it frees any. So the
database stops growing a margin short of the disk's end. Since other programs can use up that
margin, a reserve file holds as much again, and is given up only for a deletion.
"""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

_LARGEST_MARGIN = 8 << 20
_MARGINS_ON_A_SMALL_DISK = 10


class Disk:
    """The space around one SQLite file. Sizes are in bytes."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._reserve = file.with_name(f"{file.name}-reserve")

    @property
    def margin(self) -> int:
        whole = min(shutil.disk_usage(self._file.parent).total, _largest_file())
        return min(_LARGEST_MARGIN, whole // _MARGINS_ON_A_SMALL_DISK)

    @property
    def free(self) -> int:
        """How much the file could still grow."""
        on_disk = shutil.disk_usage(self._file.parent).free
        return max(0, min(on_disk, _largest_file() - self._file.stat().st_size))

    def largest_size(self, *, keep_margin: bool) -> int:
        """Return the size to which a write may take the file."""
        kept_free = self.margin if keep_margin else self.margin // 2
        return self._file.stat().st_size + max(0, self.free - kept_free)

    def take_reserve(self) -> None:
        """Make the reserve as large as it should be, or as there is room for."""
        with suppress(OSError), self._reserve.open("ab", buffering=0) as reserve:
            reserve.write(bytes(max(0, self.margin - reserve.tell())))

    def release_reserve(self) -> None:
        with suppress(OSError):
            self._reserve.unlink()


def _largest_file() -> int:
    """Return the process's limit on a file's size, as `ulimit -f` sets it."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit
