"""The regions of a recording (streams) that are encoded separately."""

import numpy as np

from ausculta.audio import intervals
from ausculta.audio.decode import SAMPLE_RATE
from ausculta.audio.pitch import HOP_SAMPLES, track_pitch
from ausculta.core.types import Intervals, Waveform

STREAMS = ("participant", "full", "non_speech")
MIN_REGION_SAMPLES = 400
"""The receptive field of one output frame of every supported backbone."""

_MARGIN_SAMPLES = SAMPLE_RATE // 10
_MIN_VOICED_FRAMES = 5


def select_participant_speech(speech_regions: Intervals, turns: Intervals | None) -> Intervals:
    """Return the parts of `speech_regions` within the participant's `turns`, or all of them if `turns` is None."""
    return speech_regions if turns is None else intervals.compute_intersection(speech_regions, turns)


def find_non_speech(samples: Waveform, speech_regions: Intervals) -> Intervals:
    """Return the regions that are at least 100 ms from `speech_regions` and from voiced runs.

    Voiced runs are excluded because voice activity detection misses sustained vowels.
    """
    voiced_runs = intervals.find_runs(track_pitch(samples) > 0)
    voiced_runs = HOP_SAMPLES * voiced_runs[voiced_runs[:, 1] - voiced_runs[:, 0] >= _MIN_VOICED_FRAMES]
    excluded_regions = intervals.add_margin(np.vstack([speech_regions, voiced_runs]), _MARGIN_SAMPLES)
    return intervals.compute_complement(excluded_regions, len(samples))


def drop_short_regions(regions: Intervals) -> Intervals:
    """Return the `regions` that have at least `MIN_REGION_SAMPLES` samples."""
    return regions[regions[:, 1] - regions[:, 0] >= MIN_REGION_SAMPLES]
