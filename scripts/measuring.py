"""What the benchmarks share: child processes with their time and peak memory, and the report's parts."""

import json
import os
import platform
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from grace.compute.device import choose_device
from grace.core.errors import GraceError

Result = dict[str, Any]


def measure_command(command: list[str], stdin_text: str = "") -> tuple[Result, float, float]:
    """The JSON that a Python `command` prints, its seconds, and its peak memory in gigabytes."""
    started = time.perf_counter()
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, *command], stdin=pipe, stdout=pipe, text=True) as process:
        assert process.stdin and process.stdout
        process.stdin.write(stdin_text)
        process.stdin.close()
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise GraceError(f"`python {' '.join(command)}` failed. Its own message is above.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return json.loads(output), time.perf_counter() - started, peak / 1e9


def measure_part(part: str, **arguments: Any) -> tuple[Result, float, float]:
    """`measure_command` for a function of `timed_parts.py`."""
    return measure_command([str(Path(__file__).with_name("timed_parts.py")), part], json.dumps(arguments))


def describe_hardware(device_name: str = "auto") -> Result:
    import torch

    device = choose_device(device_name)
    return {
        "cpu": torch.cpu.get_capabilities()["cpu_name"],
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "system": f"{platform.system()} {platform.machine()}",
        **{package: version(package) for package in ("torch", "transformers")},
    }


def format_markdown_table(rows: list[list[str]]) -> str:
    """A table whose first row is its header."""
    header, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))
