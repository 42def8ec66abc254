"""Keep checked copies of a data set's files in the user's cache."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

CACHE_VARIABLE = "TINYGRAD_VN_DATA"


@dataclass(frozen=True)
class Source:
    """Where a data set is published, and what its files must hash to."""

    folder: str
    mirrors: tuple[str, ...]
    checksums: Mapping[str, str]


def cache_folder(source: Source) -> Path:
    """Where the files of `source` are kept."""
    import pooch

    cache = os.environ.get(CACHE_VARIABLE) or pooch.os_cache("tinygrad_vn")
    return Path(cache).expanduser() / source.folder


def fetch(source: Source) -> Path:
    """The cache folder of `source`, after downloading any file that is missing or damaged."""
    folder = cache_folder(source)
    for name in source.checksums:
        new = not (folder / name).exists()
        _fetch_file(source, name, folder)
        if new:  # pooch leaves it private, and a class could not share the teacher's cache.
            (folder / name).chmod(folder.stat().st_mode & 0o644)
    return folder


def _fetch_file(source: Source, name: str, folder: Path) -> None:
    import pooch

    failures = []
    for mirror in source.mirrors:
        try:
            pooch.retrieve(mirror + name, source.checksums[name], fname=name, path=folder)
        except ValueError:
            failures.append(f"{mirror}: the file it sent has the wrong checksum")
        except OSError as error:
            # Network errors are OSErrors too, but only the file system's carry an errno.
            if isinstance(error, PermissionError) or error.errno is not None:
                raise OSError(
                    f"cannot keep {name} in {folder}: {error.strerror or 'permission denied'}. "
                    f"Set {CACHE_VARIABLE} to a folder that you can write to."
                ) from error
            failures.append(f"{mirror}: {_reason(error)}")
        else:
            return

    state = "has the wrong checksum" if (folder / name).exists() else "is missing"
    raise ConnectionError(
        f"{folder / name} {state}, and no mirror could supply it ({'; '.join(failures)}). "
        "Check the network, or pass path= a folder that holds the four IDX files. "
        "tg.datasets.mnist_sample() needs no network."
    )


def _reason(error: OSError) -> str:
    response = getattr(error, "response", None)
    if response is not None:
        return f"it answered {response.status_code}"
    return f"the connection failed with {type(error).__name__}"
