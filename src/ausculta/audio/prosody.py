"""Timing and intonation, measured from Praat's pitch contour."""

import math

import numpy as np

from ausculta.audio import intervals
from ausculta.audio.pitch import FRAME_RATE
from ausculta.core.types import F0Contour, Intervals, Waveform

PAUSE_FRAMES = 25
"""An unvoiced run of more frames than this (250 ms) is a pause."""

PAPER_FEATURES = ("mean_f0_hz", "mean_intensity_db", "unvoiced_segments", "voiced_frames_per_second")
"""Mean F0, mean intensity, pause segments and articulation rate, as the privacy paper defines them."""
TIMING_MEASURES = ("pause_share", "voiced_runs_per_second")
PRESERVED_MEASURES = (*TIMING_MEASURES, "log_f0_sd")
"""The measures that the `prosody` protection is designed to preserve: two of timing and one of intonation."""

_REFERENCE_POWER = 2e-5**2  # Praat reads samples as pascals.


def find_pauses(contour: F0Contour) -> Intervals:
    """Return the pauses of `contour` as frame intervals, including leading and trailing pauses."""
    unvoiced_runs = intervals.find_runs(contour == 0)
    return unvoiced_runs[unvoiced_runs[:, 1] - unvoiced_runs[:, 0] > PAUSE_FRAMES]


def find_phrases(contour: F0Contour) -> Intervals:
    """Return the frame intervals between pauses, or none if no frame is voiced."""
    return intervals.compute_complement(find_pauses(contour), len(contour) if contour.any() else 0)


def compute_log_f0_sd(contour: F0Contour) -> float:
    """Return the standard deviation of ln F0 over the voiced frames, or NaN if there are none."""
    return float(np.log(contour[contour > 0]).std()) if contour.any() else math.nan


def compute_mean_intensity_db(samples: Waveform) -> float:
    """Return Praat's energy-averaged mean intensity in dB, or NaN for digital silence."""
    power = float(samples.var()) if len(samples) else 0.0
    return 10 * math.log10(power / _REFERENCE_POWER) if power else math.nan


def compute_contour_features(contour: F0Contour) -> dict[str, float]:
    """Return the timing and F0 measures of `contour` by name. All are NaN if no frame is voiced."""
    voiced_hz = contour[contour > 0]
    seconds = len(contour) / FRAME_RATE
    voiced_run_count = len(intervals.find_runs(contour > 0))
    pause_seconds, phrase_seconds = (
        np.diff(spans).ravel() / FRAME_RATE for spans in (find_pauses(contour), find_phrases(contour))
    )
    features = {
        "mean_f0_hz": _divide_or_nan(voiced_hz.sum(), len(voiced_hz)),
        "unvoiced_segments": len(intervals.find_runs(contour == 0)),
        "voiced_frames_per_second": _divide_or_nan(len(voiced_hz), seconds),
        "pause_share": _divide_or_nan(pause_seconds.sum(), seconds),
        "voiced_runs_per_second": _divide_or_nan(voiced_run_count, seconds),
        "voiced_runs_per_phrase_second": _divide_or_nan(voiced_run_count, phrase_seconds.sum()),
        "pauses_per_minute": _divide_or_nan(60 * len(pause_seconds), seconds),
        "mean_pause_s": _divide_or_nan(pause_seconds.sum(), len(pause_seconds)),
        "longest_pause_s": pause_seconds.max(initial=0),
        "mean_phrase_s": _divide_or_nan(phrase_seconds.sum(), len(phrase_seconds)),
        "log_f0_sd": compute_log_f0_sd(contour),
    }
    return {name: float(value) if len(voiced_hz) else math.nan for name, value in features.items()}


def _divide_or_nan(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan
