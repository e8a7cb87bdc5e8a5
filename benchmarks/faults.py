"""Check recovery from SIGKILL at random times, and scaling with ten times the recording count or duration.

    python -m benchmarks.faults [kills] [growth]

Both use a small random backbone, so that they time and interrupt everything except the encoder's computation.
"""

import hashlib
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from ausculta.audio.decode import read_audio
from ausculta.audio.write import write_wav
from benchmarks.timing import run_module
from tests.cohorts import write_confounded_cohort
from tests.reference_models import save_random_model

KILL_COUNTS = {"audit": 7, "train": 6, "protect": 7}


def run_and_kill(arguments, delay_seconds):
    """Start `ausculta` with `arguments` and kill it after `delay_seconds`. Return False if it had already exited."""
    command = [sys.executable, "-m", "ausculta", *map(str, arguments), "--quiet"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    time.sleep(delay_seconds)
    process.kill()
    return process.wait() < 0


def hash_files(directory):
    """Return the SHA-256 digest of each file in `directory`, by file name."""
    return {path.name: hashlib.sha256(path.read_bytes()).digest() for path in directory.iterdir() if path.is_file()}


def build_arguments(command, manifest, model_directory, run_directory):
    """Return the arguments of `command`, with its outputs and cache in `run_directory`."""
    command_options = (
        ["--key", run_directory / "key.csv"]
        if command == "protect"
        else ["--positive", "case", "--backbone", model_directory]
    )
    return [command, manifest, "-o", run_directory / "out", "--cache", run_directory / "cache", *command_options]


def is_release_complete_or_absent(run_directory, recording_count):
    """Return whether the release is absent, or has `recording_count` decodable recordings in its key."""
    if not (run_directory / "out").exists():
        return True
    key = pd.read_csv(run_directory / "key.csv")
    return len(key) == recording_count and all(
        len(read_audio(run_directory / "out" / name)) for name in key["released"]
    )


def check_kill_recovery(temporary_directory, model_directory):
    """Assert that each command, resumed after kills, gives the same outputs and leaves its inputs unchanged."""
    (data_directory := temporary_directory / "data").mkdir()
    manifest, rng = write_confounded_cohort(data_directory), np.random.default_rng(0)
    input_digests = hash_files(data_directory)
    for command, required_kill_count in KILL_COUNTS.items():
        baseline_directory, killed_directory = temporary_directory / command, temporary_directory / f"{command}-killed"
        baseline_seconds, kill_count = (
            run_module("ausculta", *build_arguments(command, manifest, model_directory, baseline_directory)).seconds,
            0,
        )
        while kill_count < required_kill_count:
            kill_count += run_and_kill(
                build_arguments(command, manifest, model_directory, killed_directory),
                rng.uniform(0.2, 0.9) * baseline_seconds,
            )
            assert command != "protect" or is_release_complete_or_absent(killed_directory, 26)
            if (killed_directory / "out").exists() and (
                command != "audit" or (killed_directory / "out" / "report.html").exists()
            ):
                assert_same_outputs(command, baseline_directory, killed_directory)  # The run completed.
                shutil.rmtree(killed_directory)  # Restart without outputs or cache.
        run_module("ausculta", *build_arguments(command, manifest, model_directory, killed_directory))
        assert_same_outputs(command, baseline_directory, killed_directory)
        print(f"{command}: {kill_count} kills, and the same result", flush=True)
    assert hash_files(data_directory) == input_digests


def assert_same_outputs(command, baseline_directory, killed_directory):
    """Assert that the interrupted run of `command` has the outputs of the uninterrupted run."""
    if command == "protect":  # A release is random by design.
        assert is_release_complete_or_absent(killed_directory, 26) and (killed_directory / "out").exists()
    else:
        subdirectory = "out/tables" if command == "audit" else "out"
        assert hash_files(baseline_directory / subdirectory) == hash_files(killed_directory / subdirectory)


def measure_scaling(temporary_directory, model_directory):
    """Print each command's time and peak memory for three corpus sizes."""
    for name, speaker_count, repeat_count in (
        ("usual", 16, 4),
        ("ten times the recordings", 160, 4),
        ("ten times the length", 16, 40),
    ):
        (data_directory := temporary_directory / name).mkdir()
        manifest = write_confounded_cohort(data_directory, speaker_count, test_speaker_count=0)
        for path in data_directory.glob("*.wav"):
            write_wav(path, np.tile(read_audio(path), repeat_count))
        for command in KILL_COUNTS:
            command_result = run_module(
                "ausculta",
                *build_arguments(command, manifest, model_directory, temporary_directory / f"{name} {command}"),
            )
            print(
                f"{name}, {command}: {command_result.seconds:.1f} s, {command_result.peak_memory_gb:.2f} GB", flush=True
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        for name in sys.argv[1:] or ["kills", "growth"]:
            {"kills": check_kill_recovery, "growth": measure_scaling}[name](
                Path(directory), save_random_model(Path(directory, "tiny"))
            )
