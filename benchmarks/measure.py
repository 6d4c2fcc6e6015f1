"""Time and memory of a whole process, with its children."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

PASSERBY = (sys.executable, "-m", "passerby")


@dataclass(frozen=True)
class Measurement:
    wall_s: float
    cpu_s: float
    peak_mb: float
    output: str


def run(command: Sequence[object]) -> Measurement:
    """Run a command to its end. Memory is resident size, sampled 50 times a second."""
    this = psutil.Process()
    before, started, peak_bytes = this.cpu_times(), time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen([str(part) for part in command], stdout=output, stderr=output)
        root = psutil.Process(process.pid)
        family, polls = [root], 0
        while process.poll() is None:
            with suppress(psutil.Error):
                if (polls := polls + 1) % 25 == 0:
                    family = [root, *root.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in family))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.02)
        wall_s, after = time.perf_counter() - started, this.cpu_times()
        output.seek(0)
        text = output.read()
    if process.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{text}")
    cpu_s = after.children_user + after.children_system - before.children_user - before.children_system
    return Measurement(wall_s, cpu_s, peak_bytes / 1e6, text)
