"""Time the default `protect` against VoicePrivacy's McAdams. The methods differ, so only file counts are compared."""

from functools import partial

import numpy as np

from ausculta import load_corpus, protect_corpus
from ausculta.audio.decode import SAMPLE_RATE
from ausculta.audio.write import write_wav
from benchmarks.baselines.mcadams import anonymise_files
from benchmarks.timing import load_speech, measure_wall_time, run_module


def run_benchmark(context):
    """Time the Python function and the command on three corpus sizes, and the command on one hour of audio."""
    corpus_directory = context.data_directory / "librispeech"
    write_wav(short_path := context.temporary_directory / "clip.wav", load_speech(corpus_directory, 6))
    write_wav(long_path := context.temporary_directory / "long.wav", load_speech(corpus_directory, 75))
    for size_label, input_path, repeat_count in (
        ("1 x 6 s", short_path, 3),
        ("1 x 75 s", long_path, 3),
        ("320 x 7 s", corpus_directory, 2),
    ):
        paths = [recording.path for recording in load_corpus(input_path)]

        def count_output_files(write_outputs, input_path):
            write_outputs(output_directory := context.allocate_path(), input_path)
            return len(list(output_directory.rglob("*.wav")))

        implementations = {
            "protect_corpus": (
                anonymise_files,
                lambda output_directory, input_path: protect_corpus(
                    input_path, output_directory, key=f"{output_directory}.csv"
                ),
            ),
            "ausculta protect": (
                lambda output_directory, paths: run_module("benchmarks.baselines.mcadams", output_directory, *paths),
                lambda output_directory, input_path: run_module(
                    "ausculta", "protect", input_path, "-o", output_directory, "--key", f"{output_directory}.csv"
                ),
            ),
        }
        for name, (run_baseline, run_ausculta) in implementations.items():
            baseline_seconds, expected = measure_wall_time(
                partial(count_output_files, run_baseline, paths), repeat_count
            )
            ausculta_seconds, actual = measure_wall_time(
                partial(count_output_files, run_ausculta, input_path), repeat_count
            )
            context.report_comparison(
                f"`{name}`, {size_label}",
                baseline_seconds,
                ausculta_seconds,
                f"{actual} of {expected} files",
                outputs_match=actual == expected,
            )
    write_wav(
        hour_path := context.temporary_directory / "hour.wav",
        np.resize(load_speech(corpus_directory, 300), 3600 * SAMPLE_RATE),
    )
    command_result = run_module(
        "ausculta",
        "protect",
        hour_path,
        "-o",
        context.allocate_path(),
        "--key",
        context.temporary_directory / "hour.csv",
    )
    context.report_timing(
        "`ausculta protect`, 1 x 60 min", command_result.seconds, f"{command_result.peak_memory_gb:.2f} GB"
    )
