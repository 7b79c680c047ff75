"""Data flows one way through the packages, and a command imports only what it needs."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import symlr

PACKAGE = Path(symlr.__file__).parent
# A part may import only from those before it.
ORDER = [
    "version",
    "progress",
    "errors",
    "protocols",
    "machine",
    "numerics",
    "kernels",
    "priors",
    "teachers",
    "language",
    "stable",
    "precise",
    "symbolic",
]
ORDER += ["printing", "compiled", "matrices", "spiked", "pca", "ensemble", "single_index", "files", "sweeps"]
ORDER += ["plots", "api", "cli", "__main__", "__init__"]
EXACT = {"language", "stable", "precise", "symbolic", "printing", "compiled"}
NUMERICAL = {"protocols", "machine", "numerics", "matrices", "priors", "spiked", "ensemble", "files", "sweeps"}
NUMERICAL |= {"pca", "kernels", "teachers", "single_index"}
MODULES = sorted(PACKAGE.rglob("*.py"))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_each_part_imports_only_from_those_before_it():
    faults = []
    for path in MODULES:
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        allowed = {*ORDER[: ORDER.index(part) + 1]}
        allowed -= EXACT if part in NUMERICAL else set()
        for name in imports(path):
            top, inner, *_ = [*name.split("."), ""]
            if (top == "symlr" and inner not in allowed) or (
                part in NUMERICAL and top in ("sympy", "mpmath", "matplotlib")
            ):
                faults.append(f"{path.relative_to(PACKAGE)} imports {name}")
    assert not faults


def test_no_modules_import_each_other_in_a_cycle():
    """Imports inside functions and for type checking count too."""
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in MODULES
    }
    graph = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imports(path)} & set(paths)
        for module, path in paths.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)  # a cycle raises


def test_text_never_reaches_sympify_and_only_three_files_run_generated_code():
    calls = {
        (path.relative_to(PACKAGE), getattr(node.func, "id", None) or getattr(node.func, "attr", None))
        for path in MODULES
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Call)
    }
    running = {path.as_posix() for path, name in calls if name in ("lambdify", "exec", "eval", "parse_expr")}
    assert running == {"compiled/formula.py", "compiled/export/lowering.py", "kernels/jit.py"}
    assert not {name for path, name in calls if path.parts[0] in ("language", "api", "cli")} & {"sympify", "S"}


@pytest.mark.parametrize(
    ("arguments", "unneeded"),
    [
        (["--help"], {"sympy", "numpy", "scipy", "pandas"}),
        (["derive", "abs(z + w)"], {"scipy", "matplotlib", "joblib", "tqdm", "distributed", "symlr.spiked", "pandas"}),
        (
            ["predict", "z + w", "--prior", "normal", "--gamma", "2"],
            {"scipy", "matplotlib", "joblib", "distributed", "pandas"},
        ),
    ],
)
def test_a_command_imports_nothing_that_it_does_not_need(arguments, unneeded):
    code = "import sys, symlr.cli; symlr.cli.main(standalone_mode=False); print(*sys.modules, file=sys.stderr)"
    loaded = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True)
    assert "click" in loaded.stderr.split()
    assert not unneeded & set(loaded.stderr.split())


def test_the_package_runs_as_a_module():
    result = subprocess.run([sys.executable, "-m", "symlr", "--version"], capture_output=True, text=True, check=True)
    assert symlr.__version__ in result.stdout
