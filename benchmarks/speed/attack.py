"""Time `attack` against the same models called on one file at a time."""

from functools import partial

import numpy as np
import pandas as pd

from ausculta import attack_release, load_corpus, protect_corpus
from ausculta.attack.content.recovery import score_transcripts
from ausculta.audio.decode import read_audio
from ausculta.audio.write import write_wav
from ausculta.corpus.duplicates import group_recordings
from ausculta.models.asr.recogniser import RecogniserSpec, transcribe_recordings
from ausculta.runtime.runner import open_runner
from benchmarks.baselines.attack import run_baseline_attack, run_models
from benchmarks.timing import load_speech, measure_wall_time, run_module

SPEAKER_COUNT, SAMPLING_STRIDE = 6, 4
MAX_SECONDS = 29.5


def write_corpus(directory, recordings, clips_per_recording):
    """Write two recordings per speaker, each a concatenation of up to `clips_per_recording` clips, and a manifest."""
    directory.mkdir()
    rows = []
    for speaker_recordings in group_recordings(recordings, lambda recording: recording.speaker)[:SPEAKER_COUNT]:
        for offset in (0, 1):
            clips = speaker_recordings[offset::2][:clips_per_recording]
            clips = clips[: np.searchsorted(np.cumsum([clip.info.seconds for clip in clips]), MAX_SECONDS)]
            write_wav(path := directory / f"{len(rows)}.wav", np.concatenate([read_audio(clip.path) for clip in clips]))
            rows.append((path, speaker_recordings[0].speaker, " ".join(clip.text for clip in clips)))
    pd.DataFrame(rows, columns=["path", "speaker", "text"]).to_csv(directory / "manifest.csv", index=False)


def run_benchmark(context):
    """Time the Python function and the command, on short and on long recordings."""
    startup_seconds = run_module("benchmarks.baselines.attack").seconds
    run_models(load_speech(context.data_directory / "librispeech", 1))
    for clips_per_recording in (1, 4):
        corpus_directory, release_directory, cache_directory, cold_cache_directory = (
            context.allocate_path() for _ in range(4)
        )
        write_corpus(corpus_directory, load_corpus(context.data_directory / "librispeech"), clips_per_recording)
        corpus, key = (
            load_corpus(corpus_directory),
            protect_corpus(corpus_directory, release_directory, key=f"{release_directory}.csv").key,
        )
        released_by_source = pd.read_csv(key).set_index("source")["released"]
        durations_seconds, sampled_recordings = (
            np.array([recording.info.seconds for recording in corpus]),
            corpus.recordings[::SAMPLING_STRIDE],
        )
        path_pairs = [
            (recording.path, release_directory / released_by_source[recording.source])
            for recording in sampled_recordings
        ]
        baseline_seconds, baseline_outputs = measure_wall_time(
            lambda path_pairs=path_pairs: [run_baseline_attack(*paths) for paths in path_pairs]
        )
        baseline_seconds *= SAMPLING_STRIDE
        ausculta_seconds, _ = measure_wall_time(
            partial(
                attack_release,
                corpus_directory,
                release_directory,
                key=key,
                out=context.allocate_path(),
                cache=cache_directory,
            )
        )
        with open_runner(cache=cache_directory) as runner:
            hypotheses = transcribe_recordings(
                corpus.recordings, RecogniserSpec.from_name("openai/whisper-small"), runner
            )[::SAMPLING_STRIDE]
        transcripts, speaker_ids = (
            [recording.text for recording in sampled_recordings],
            [recording.speaker for recording in sampled_recordings],
        )
        recovery = score_transcripts(
            transcripts,
            [original_outputs["whisper"] for original_outputs, *_ in baseline_outputs],
            hypotheses,
            speaker_ids,
            seed=0,
        ).iloc[1]
        comment = (
            f"extrapolated; Whisper recovers {recovery['protected']:.0%} of the words, "
            f"the baseline {recovery['original']:.0%}"
        )
        size_label, outputs_match = (
            f"{len(corpus)} x {durations_seconds.mean():.0f} s",
            abs(recovery["protected"] - recovery["original"]) < 0.05,
        )
        context.report_comparison(
            f"`attack_release`, {size_label}", baseline_seconds, ausculta_seconds, comment, outputs_match=outputs_match
        )
        command_result = run_module(
            "ausculta",
            "attack",
            corpus_directory,
            release_directory,
            "--key",
            key,
            "-o",
            context.allocate_path(),
            "--cache",
            cold_cache_directory,
        )
        comment = f"extrapolated; {command_result.format_resource_usage(cold_cache_directory)}"
        context.report_comparison(
            f"`ausculta attack`, {size_label}",
            startup_seconds + baseline_seconds,
            command_result.seconds,
            comment,
            outputs_match=None,
        )
