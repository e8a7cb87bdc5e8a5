"""Pause correction for reverberant speech, where tails are tracked as voiced and weak syllables lose periodicity."""

import numpy as np

from ausculta.audio import prosody
from ausculta.audio.frames import compute_levels, compute_loud_level, find_noise_floor, slide_window
from ausculta.core.types import F0Contour, Waveform

_LOW_PASS_TAPS = np.full(10, 0.1, np.float32)  # Its first zero, at 1600 Hz, suppresses fricatives.
_HISTORY_FRAMES = 15
_TAIL_DECAY_DB, _ONSET_DECAY_DB = 6, 3
_SYLLABLE_RANGE_DB, _SYLLABLE_SNR_DB = 14, 8


def correct_reverberant_pauses(samples: Waveform, contour: F0Contour) -> F0Contour:
    """Return `contour` with decaying tails unvoiced, and loud onsets within pauses voiced at an interpolated F0."""
    if not contour.any():
        return contour
    low_band_levels = compute_levels(np.convolve(samples, _LOW_PASS_TAPS, "same"))
    recent_peaks = slide_window(low_band_levels, 2 * _HISTORY_FRAMES - 1)[:, :_HISTORY_FRAMES].max(axis=1)
    decay_db = recent_peaks - slide_window(low_band_levels, 3).mean(axis=1)
    min_level_db = max(
        compute_loud_level(low_band_levels) - _SYLLABLE_RANGE_DB,
        find_noise_floor(low_band_levels).level_db + _SYLLABLE_SNR_DB,
    )
    is_onset = (low_band_levels > min_level_db) & (decay_db < _ONSET_DECAY_DB)
    voiced_indices = np.flatnonzero(contour)
    interpolated = np.interp(np.arange(len(contour)), voiced_indices, contour[voiced_indices])
    corrected = contour * (decay_db < _TAIL_DECAY_DB)
    for start, end in prosody.find_pauses(corrected):
        corrected[start:end] = interpolated[start:end] * is_onset[start:end]
    return corrected
