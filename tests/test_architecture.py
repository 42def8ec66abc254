import ast
import graphlib
import inspect
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tinygrad_vn as tg
from tinygrad_vn.engine.scalars import Scalar

ROOT = Path(tg.__file__).parent
SMALL = {"checks", "labels", "threads"}  # Single files that anything but the engine may use.
MAY_IMPORT = {
    "engine": set(),
    "numpy_api": {"engine"},
    "chain_rule": {"engine", "losses", "plot", *SMALL},
    "compiler": {"engine", *SMALL},
    "losses": {"engine"},
    "optim": {"engine", *SMALL},
    "testing": {"engine"},
    "datasets": SMALL,
    "metrics": SMALL,
    "plot": {"metrics", *SMALL},
    "nn": {"engine", "chain_rule", "compiler", "losses", "optim", "metrics", "plot", *SMALL},
    "cli": {"engine", "chain_rule", "nn", "datasets", "optim", "metrics", "plot", *SMALL},
    **dict.fromkeys(SMALL, SMALL),
}
PARTS = {module.name for module in pkgutil.iter_modules([ROOT])} - {"__main__"}


def imported_by(file):
    package = file.relative_to(ROOT.parent).parts[:-1]
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            yield from (".".join(filter(None, [*base, node.module, x.name])) for x in node.names)


@pytest.mark.parametrize("part", sorted(PARTS))
def test_imports_point_one_way(part):
    files = [*ROOT.glob(f"{part}.py"), *ROOT.glob(f"{part}/**/*.py")]
    names = [name.split(".") for file in files for name in imported_by(file)]
    used = {name[1] for name in names if name[0] == "tinygrad_vn" and len(name) > 1} & PARTS
    assert used - {part} <= MAY_IMPORT[part]
    if part == "engine":
        assert {name[0] for name in names} - sys.stdlib_module_names == {"numpy", "tinygrad_vn"}


def module_of(file):
    return ".".join(file.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


FILES = {module_of(file): file for file in ROOT.rglob("*.py")}


def test_no_modules_import_each_other_in_a_circle():
    def module_named(name):
        return name if name in FILES else name.rpartition(".")[0]

    graph = {
        module: {module_named(name) for name in imported_by(file)} & FILES.keys() - {module}
        for module, file in FILES.items()
    }
    graphlib.TopologicalSorter(graph).prepare()  # It raises, and names the circle.
    assert "tinygrad_vn.engine.backward" in graph["tinygrad_vn.engine.value"]


def test_only_the_engine_uses_the_private_parts_of_a_value():
    private = {
        name for kind in (tg.Value, Scalar) for name in vars(kind) if re.match("_[a-z]", name)
    }
    assert {"_data", "_grad", "_own"} <= private
    found = [
        f"{module}:{node.lineno}"
        for module, file in FILES.items()
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if ".engine" not in module
        and (
            (isinstance(node, ast.Attribute) and node.attr in private and not is_self(node.value))
            or (isinstance(node, ast.Constant) and node.value in private)
        )
    ]
    assert found == []


def is_self(node):
    return isinstance(node, ast.Name) and node.id == "self"


@pytest.mark.parametrize("name", ["op", "ops", "value", "backward"])
def test_the_core_files_know_nothing_of_what_attaches_to_them(name):
    text = FILES[f"tinygrad_vn.engine.{name}"].read_text("utf-8").lower()
    assert re.findall(r"compil\w+|\bjit|\btrace\w*|shortcut|anomal\w+|jacobian", text) == []


def test_importing_loads_no_library_but_numpy():
    code = (
        "import sys, numpy; before = set(sys.modules); import tinygrad_vn; "
        "print(*{m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT.parent, text=True)
    assert set(loaded.split()) <= {"tinygrad_vn", "numpy"}


def public_names():
    for name in tg.__all__:
        found = getattr(tg, name)
        members = getattr(found, "__all__", []) if inspect.ismodule(found) else []
        for path, x in [(name, found), *((f"{name}.{m}", getattr(found, m)) for m in members)]:
            yield path, x
            for method in dir(x) if inspect.isclass(x) and not issubclass(x, Exception) else []:
                member = inspect.getattr_static(x, method)
                if method[0] != "_" and (inspect.isfunction(member) or type(member) is property):
                    yield f"{path}.{method}", getattr(x, method)


def test_every_public_name_has_a_docstring():
    assert [path for path, x in public_names() if not inspect.getdoc(x)] == []


def test_the_reference_lists_every_public_name():
    reference = (ROOT.parent / "docs" / "reference.md").read_text("utf-8")
    names = [
        path.split(".")[-1]
        for path, x in public_names()
        if "." not in getattr(x, "__qualname__", ".")
    ]
    assert [
        name for name in names if f"`{name}" not in reference and f".{name}" not in reference
    ] == []


def test_git_ignores_no_source_file():
    if not (ROOT.parent / ".git").exists() or not shutil.which("git"):
        pytest.skip("needs a git checkout")
    command = ["git", "check-ignore", "--no-index", *FILES.values()]
    assert subprocess.run(command, cwd=ROOT.parent, capture_output=True, text=True).stdout == ""
