"""From DOT to SVG, PNG and PDF. Graphviz runs in a child process, so it cannot hang this one."""

import os
import shutil
import subprocess
import sys
import tempfile
from html import escape
from importlib.util import find_spec
from pathlib import Path

TIME_LIMIT = 30  # Seconds.
_CANNOT_LOAD = 3
_PNG_DPI = 144
_PAST_DEJAVU = "\u2e80"  # From here on come the scripts of East Asia, and emoji.
_SYSTEM_FONTS = ("/usr/share/fonts", "/System/Library/Fonts", "WINDOWSFONTDIR")

_CHILD = f"""
import sys
sys.path.append(sys.argv[2])
try:
    import pygraphviz
except (ImportError, OSError):
    sys.exit({_CANNOT_LOAD})
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="dot"))
"""


def render(source: str, format: str) -> bytes:
    """The picture of the DOT `source`, by pygraphviz or else by the `dot` program."""
    if format == "png":
        source = f"{source.rstrip().removesuffix('}')}\tdpi={_PNG_DPI}\n}}\n"
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | _font_setting(Path(folder), max(source) >= _PAST_DEJAVU)
        for command in _commands(format):
            try:
                done = subprocess.run(
                    command,
                    input=source.encode(),
                    capture_output=True,
                    env=environment,
                    timeout=TIME_LIMIT,
                )
            except subprocess.TimeoutExpired:
                raise TimeoutError(
                    f"Graphviz did not lay this picture out in {TIME_LIMIT} s. Draw fewer nodes, "
                    "or save it as .dot."
                ) from None
            if done.returncode == 0:
                return done.stdout
            if done.returncode != _CANNOT_LOAD:
                raise RuntimeError(
                    f"Graphviz failed: {done.stderr.decode(errors='replace')[-500:]}"
                )
    raise RuntimeError(
        "pictures need Graphviz. Run `pip install pygraphviz` (on Linux it needs the system's glib "
        "and X11 libraries), or install the `dot` program: `apt install graphviz`, `brew install "
        "graphviz` or `winget install graphviz`. Text, .dot and .tex work without it."
    )


def _commands(format: str) -> list[list[str]]:
    commands = []
    if (home := _folder_of("pygraphviz")) and sys.executable:
        # -P keeps a student's own random.py or html.py out of the child's imports.
        commands.append([sys.executable, "-P", "-c", _CHILD, format, str(home.parent)])
    if dot := shutil.which("dot"):
        commands.append([dot, f"-T{format}"])
    return commands


def _folder_of(package: str) -> Path | None:
    spec = find_spec(package)
    return Path(spec.origin).parent if spec and spec.origin else None


def _font_setting(folder: Path, more_scripts: bool) -> dict[str, str]:
    """Use Matplotlib's DejaVu Sans: a machine with no fonts would draw every letter as a box."""
    home = _folder_of("matplotlib")
    if home is None:
        return {}
    places = [str(home / "mpl-data" / "fonts" / "ttf"), *(_SYSTEM_FONTS if more_scripts else ())]
    settings = folder / "fonts.conf"
    settings.write_text(
        f"<fontconfig>{''.join(f'<dir>{escape(place)}</dir>' for place in places)}"
        '<cachedir prefix="xdg">tinygrad_vn/fonts</cachedir></fontconfig>',
        encoding="utf-8",
    )
    return {"FONTCONFIG_FILE": str(settings)}
