"""Timing helpers and speech input that the benchmarks share."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ausculta.audio.decode import SAMPLE_RATE, is_audio_file, read_audio

# A child process inherits its parent's peak memory, so each command is started by a small intermediate process.
_LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
exit_code = subprocess.call(sys.argv[2:])
with open(sys.argv[1], "w") as usage_file:
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=usage_file)
sys.exit(exit_code)
"""


class CommandResult(NamedTuple):
    """The wall time, output and peak memory of a completed command."""

    seconds: float
    stdout: str
    stderr: str
    peak_memory_gb: float

    def format_resource_usage(self, cache_directory):
        """Format the command's peak memory and cache size, with the cost estimate that it printed."""
        cache_mb = sum(path.stat().st_size for path in Path(cache_directory).rglob("*") if path.is_file()) / 1e6
        estimated_minutes, estimated_disk_mb = re.search(r"about (\d+) min.* (\d+) MB", self.stderr).groups()
        return (
            f"{self.peak_memory_gb:.2f} GB, {cache_mb:.1f} MB of cache; "
            f"it estimated {estimated_minutes} min and {estimated_disk_mb} MB"
        )


def measure_wall_time(function, repeat_count=1):
    """Return the minimum wall time in seconds of `repeat_count` calls of `function`, and the last result."""
    durations_seconds = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        result = function()
        durations_seconds.append(time.perf_counter() - start)
    return min(durations_seconds), result


def measure_on_all_cores(runner, function):
    """Call `function` once per worker in parallel, as in a corpus run. Return the seconds per call and a result."""
    seconds, results = measure_wall_time(lambda: runner.map(lambda _: function(), range(runner.worker_count), ""))
    return seconds / runner.worker_count, results[0]


def run_module(*arguments):
    """Run `python -m` with `arguments` in a new process and return a `CommandResult`. Exit if the process fails."""
    with tempfile.NamedTemporaryFile("r") as usage_file:
        command = [sys.executable, "-c", _LAUNCHER_SCRIPT, usage_file.name, sys.executable, "-m", *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, text=True)
        if process.returncode:
            raise SystemExit(process.stderr)
        seconds, max_rss = map(float, usage_file.read().split())
    return CommandResult(
        seconds, process.stdout, process.stderr, max_rss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    )


def load_speech(directory, seconds):
    """Return the first `seconds` of the concatenated recordings in `directory`."""
    waveforms = []
    for path in sorted(filter(is_audio_file, Path(directory).rglob("*"))):
        waveforms.append(read_audio(path))
        if sum(map(len, waveforms)) >= seconds * SAMPLE_RATE:
            return np.concatenate(waveforms)[: int(seconds * SAMPLE_RATE)]
    raise SystemExit(f"{directory} contains less than {seconds} s of audio")
