"""Where a command may write: never over anything but its own earlier output."""

import hashlib
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

# No look at a table or a picture shows whether someone has worked on it since. A checksum does.
RECORD = ".tinygrad-vn-outputs"


def check_output(out: Path, *inputs: str | Path) -> None:
    """Refuse, before the work is done, a place that cannot or must not be written."""
    if out.is_dir():
        raise IsADirectoryError(f"--out {out} is a folder, and needs a file name")
    if not out.parent.is_dir():
        raise FileNotFoundError(f"cannot write {out}: there is no folder {out.parent}")
    if out.exists() and any(Path(file).exists() and out.samefile(file) for file in inputs):
        raise ValueError(f"--out {out} would overwrite a file that this command reads")


def write_outputs(command: str, savers: Mapping[Path, Callable[[Path], object]]) -> None:
    """Write each file as its saver does, or none if that would cost the user something."""
    contents = {}
    with tempfile.TemporaryDirectory() as folder:
        for out, save in savers.items():
            save(draft := Path(folder, out.name))
            contents[out] = draft.read_bytes()
    for out, content in contents.items():
        old = out.read_bytes() if out.is_file() else b""
        if old not in (b"", content) and not _is_recorded(command, out, old):
            raise FileExistsError(
                f"{out} would be overwritten, but {command} did not write it, or it has changed "
                "since. Give another --out, or delete it."
            )
    for out, content in contents.items():
        out.write_bytes(content)
        if out.is_file() and not _is_recorded(command, out, content):
            # In a folder that takes no new file, the only cost is a refusal next time.
            with suppress(PermissionError), out.resolve().with_name(RECORD).open("ab") as record:
                record.write(_entry(command, content))


def _entry(command: str, content: bytes) -> bytes:
    return f"{hashlib.sha256(content).hexdigest()} {command}\n".encode()


def _is_recorded(command: str, out: Path, content: bytes) -> bool:
    record = out.resolve().with_name(RECORD)
    return record.is_file() and _entry(command, content) in record.read_bytes()
