"""Amplitude statistics that separate usable speech from clipped or synthetic sound. Neither depends on the gain."""

import numpy as np

from ausculta.audio.decode import SAMPLE_RATE
from ausculta.core.types import Float64Array, Intervals, Waveform

DYNAMICS_MEASURES = ("saturation", "level_range")

_FRAME_SAMPLES = SAMPLE_RATE * 30 // 1000
_MAX_FRAME_COUNT = 4000
_CEILING_QUANTILE = 0.99
_CEILING_FRACTION = 0.8
_ACTIVE_RANGE_DB = 30


def measure_dynamics(samples: Waveform, regions: Intervals) -> dict[str, float]:
    """Return each of `DYNAMICS_MEASURES` within `regions`, or NaN if they contain no non-silent 30 ms frame."""
    starts = np.array(
        [
            start
            for region_start, region_end in regions
            for start in range(region_start, region_end - _FRAME_SAMPLES + 1, _FRAME_SAMPLES)
        ]
    )
    starts = starts[:: 1 + len(starts) // _MAX_FRAME_COUNT].astype(np.intp)
    frames = samples[starts[:, None] + np.arange(_FRAME_SAMPLES)].astype(np.float64)
    frames = frames[frames.any(axis=1)]
    if not len(frames):
        return dict.fromkeys(DYNAMICS_MEASURES, float("nan"))
    return {"saturation": _compute_saturation(frames), "level_range": _compute_level_range(frames)}


def _compute_saturation(frames: Float64Array) -> float:
    """Return the fraction of samples whose magnitude is at least 80% of the 99th percentile.

    Unclipped speech gives about 0.02, and clipped speech about its fraction of clipped samples. The 20% tolerance
    covers the ripple that resampling adds to a clipped waveform.
    """
    magnitudes = np.abs(frames[frames != 0])
    return float(np.mean(magnitudes >= _CEILING_FRACTION * np.quantile(magnitudes, _CEILING_QUANTILE)))


def _compute_level_range(frames: Float64Array) -> float:
    """Return the 90th percentile of the frame level minus the median level of the active frames, in dB.

    Connected speech gives about 5 dB, a sustained vowel about 1 dB, and the carrier of a `prosody` release 0.2 dB.
    """
    levels = 10 * np.log10(np.mean(frames**2, axis=1))
    high_level = np.quantile(levels, 0.9)
    return float(high_level - np.median(levels[levels > high_level - _ACTIVE_RANGE_DB]))
