"""Time noise and reverberation against audiomentations, which caches impulse responses but not decoded noise."""

import random
import warnings
from functools import partial

import audiomentations
import numpy as np

from ausculta.audio import intervals
from ausculta.audio.decode import SAMPLE_RATE, read_audio
from ausculta.audio.degradations.noise import Noise, _load_non_silent_samples
from ausculta.audio.degradations.reverb import apply_impulse_response
from ausculta.audio.impulse_response import RoomSimulationTask, find_direct_path_index
from ausculta.audio.write import write_wav
from ausculta.corpus.conditions import load_noise_library
from benchmarks.timing import load_speech, measure_wall_time

CALL_COUNT = 40


def measure_seconds_per_call(function):
    """Return the mean time of `function` over `CALL_COUNT` calls, which sample different noise, and one result."""
    seconds, _ = measure_wall_time(lambda: [len(function()) for _ in range(CALL_COUNT)], 5)
    return seconds / CALL_COUNT, function()


def run_benchmark(context):
    """Time each degradation on 2 s and 75 s of speech."""
    warnings.filterwarnings("ignore", module="audiomentations")
    random.seed(0)
    response = RoomSimulationTask(0.7, 0).run()["response"]
    write_wav(response_path := context.temporary_directory / "room.wav", 0.9 * response / np.abs(response).max())
    response, library = read_audio(response_path), load_noise_library(context.data_directory / "noise")
    background_transform = audiomentations.AddBackgroundNoise(list(library.paths), 10, 10, p=1)

    def apply_uncached_noise(*arguments):
        _load_non_silent_samples.cache_clear()
        return Noise(2, library).apply(*arguments)

    noises = {
        "White noise": (audiomentations.AddGaussianSNR(10, 10, p=1), Noise(2).apply),
        "Real noise": (background_transform, Noise(2, library).apply),
        "Real noise, a clip's first use": (background_transform, apply_uncached_noise),
    }
    reverb_transform, rng = audiomentations.ApplyImpulseResponse(response_path, p=1), np.random.default_rng(0)
    for duration_seconds in (2, 75):
        clip = load_speech(context.data_directory / "librispeech", duration_seconds)
        for name, (apply_baseline, apply_ausculta) in noises.items():
            baseline_seconds, expected = measure_seconds_per_call(partial(apply_baseline, clip, SAMPLE_RATE))
            ausculta_seconds, actual = measure_seconds_per_call(
                partial(apply_ausculta, clip, intervals.merge_spans([(0, len(clip))]), rng)
            )
            level_difference_db = abs(20 * np.log10((actual - clip).std() / (expected - clip).std()))
            context.report_comparison(
                f"{name}, {duration_seconds} s",
                baseline_seconds,
                ausculta_seconds,
                f"levels within {level_difference_db:.2f} dB",
                outputs_match=level_difference_db < 0.5,
            )
        baseline_seconds, expected = measure_seconds_per_call(partial(reverb_transform, clip, SAMPLE_RATE))
        ausculta_seconds, actual = measure_seconds_per_call(partial(apply_impulse_response, clip, response))
        delay_samples = find_direct_path_index(response)
        correlation = np.corrcoef(actual[:-delay_samples], expected[delay_samples:])[0, 1]
        context.report_comparison(
            f"Reverberation, {duration_seconds} s",
            baseline_seconds,
            ausculta_seconds,
            f"correlation {correlation:.5f}",
            outputs_match=correlation > 0.9999,
        )
