"""Machine code kept on disk, so that a later process need not make it again.

What is read here will be run. So an entry counts only if nobody but this user could have written
it, and it matches the checksum in front of it. Whatever goes wrong only costs time.
"""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

VARIABLE = "TINYGRAD_VN_CACHE"
MOST_BYTES = 2**25
_SUFFIX = ".tinygrad-vn-code"  # The folder may be one that holds other files too.


def folder() -> Path | None:
    """Where the entries are, or None if there are to be none."""
    if chosen := os.environ.get(VARIABLE):
        return None if chosen.lower() in ("off", "0") else Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("tinygrad_vn_code", appauthor=False)


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def fetch(key: str) -> bytes | None:
    """The code that was kept under `key`, which is a file name."""
    if place := folder():
        with suppress(OSError), (path := place / (key + _SUFFIX)).open("rb") as file:
            status = os.fstat(file.fileno())
            if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
                return None
            checksum, code = file.read(32), file.read(MOST_BYTES)
            if checksum == _checksum(key, code):
                with suppress(OSError):
                    os.utime(path)
                return code
    return None


def keep(key: str, code: bytes) -> None:
    """Add an entry in one step, and drop those that have gone unused longest if it is full."""
    if not (place := folder()):
        return
    with suppress(OSError):
        place.mkdir(0o700, parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(_SUFFIX, dir=place)
        with os.fdopen(handle, "wb") as file:
            file.write(_checksum(key, code) + code)
        Path(draft).replace(place / (key + _SUFFIX))
    entries, total = [], 0
    with suppress(OSError):
        for path in place.glob("*" + _SUFFIX):
            with suppress(OSError):  # Another process may be dropping it.
                entries.append(((status := path.stat()).st_mtime, status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        if (total := total + size) > MOST_BYTES:
            with suppress(OSError):
                path.unlink()
