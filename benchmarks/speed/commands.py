"""Time the commands that load no model."""

import shutil

from benchmarks.timing import run_module
from tests.audio.media import generate_harmonic_signal, write_media_file

CORPORA = [
    (500, "flac", "flac", 16_000),
    (500, "wav", "pcm_s16le", 44_100),
    (500, "mp3", "libmp3lame", 44_100),
]


def run_benchmark(context):
    """Time `--help`, and `check --no-measures` on each of `CORPORA`."""
    context.report_timing("`ausculta --help`", min(run_module("ausculta", "--help").seconds for _ in range(3)))
    for file_count, suffix, codec, sample_rate in CORPORA:
        source_path = write_media_file(
            context.temporary_directory / f"source.{suffix}",
            generate_harmonic_signal(60, sample_rate),
            codec=codec,
            rate=sample_rate,
        )
        (corpus_directory := context.allocate_path()).mkdir()
        for index in range(file_count):
            shutil.copy(source_path, corpus_directory / f"{index}.{suffix}")
        title = f"`check --no-measures`, {file_count} one-minute {suffix.upper()} files at {sample_rate / 1000:g} kHz"
        context.report_timing(title, run_module("ausculta", "check", corpus_directory, "--no-measures").seconds)
        shutil.rmtree(corpus_directory)
