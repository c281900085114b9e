import ast
import shlex
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from typer.testing import CliRunner

import grace
from grace.cli.main import app
from grace.cli.output import format_command
from grace.core.shipped import SHIPPED
from tests.runs import write_rows


def run_python(*arguments, cwd=None):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=cwd)


def test_help_does_not_import_slow_libraries():
    result = run_python("-X", "importtime", "-m", "grace", "--help")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "build-graphs" in result.stdout and "typer" in imported
    assert not imported & {"torch", "numpy", "pydantic", "transformers"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["retrieve"], "holds no run"),
        (["retrieve", "--run", "x" * 5000], "Error: "),
        (["build-graphs", "--train", "none.jsonl", "--test", "a.jsonl"], "Cannot read none.jsonl"),
        (["build-graphs", "--train", "a.jsonl", "--test", "a.jsonl"], "a.jsonl, row 1: question: is blank"),
        (["run", "--train", "a.jsonl", "--test", "a.jsonl", "--set", "sed=1"], "Did you mean seed?"),
        (["run", "--train", "a.jsonl", "--test", "a.jsonl", "--set", "seed"], "KEY=VALUE"),
    ],
)
def test_error_is_printed_without_a_traceback(tmp_path, arguments, message):
    write_rows(tmp_path / "a.jsonl", [{"question": ""}])
    result = run_python("-m", "grace", *arguments, cwd=tmp_path)
    assert result.returncode != 0 and result.stdout == ""
    assert message in result.stderr and "Traceback" not in result.stderr


def test_os_error_is_printed_with_its_path():
    code = "from grace.cli import main; main.app = lambda: open('missing/file'); main.main()"
    result = run_python("-c", code)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert (
        "Cannot use missing/file" in result.stderr and "Check the path and its permissions" in result.stderr
    )


def test_suggested_command_is_shell_quoted():
    assert shlex.split(format_command("eval", Path("Ann's runs/a"))) == [
        "grace",
        "eval",
        "--run",
        "Ann's runs/a",
    ]


def test_the_help_names_every_experiment():
    text = CliRunner().invoke(app, ["experiment", "--help"]).stdout
    names = sorted(path.stem for path in (SHIPPED / "configs" / "ablations").glob("*.yaml"))
    tables = [name for name in names if name.startswith("table")]
    assert f"{tables[0]} to {tables[-1]}" in text and all(n in text for n in names if n not in tables)


def test_every_exported_name_exists():
    assert sorted(grace.__all__) == sorted(grace._MODULES)
    assert all(callable(getattr(grace, name)) for name in grace.__all__)


def test_imports_between_packages_are_acyclic():
    root, dependencies = Path(grace.__file__).parent, defaultdict(set)
    for path in root.rglob("*.py"):
        package = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("grace."):
                dependencies[package] |= {node.module.split(".")[1]} - {package}
    assert not dependencies["core"]
    assert set(TopologicalSorter(dependencies).static_order()) >= {"core", "datasets", "pipeline", "cli"}
