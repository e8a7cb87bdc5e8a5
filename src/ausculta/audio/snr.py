"""Blind estimation of the signal-to-noise ratio (SNR) of speech.

WADA-SNR (Kim and Stern, 2008) models speech samples as two-sided gamma and noise as Gaussian. The
statistic G = ln E|z| - E ln|z| of their sum then depends only on the SNR, and increases monotonically with it.
"""

import functools
from collections.abc import Iterator

import numpy as np

from ausculta.audio import intervals, level
from ausculta.audio.decode import SAMPLE_RATE
from ausculta.core.types import Float64Array, Waveform

SNRS_DB = np.arange(-20.0, 101.0)
"""Estimates are clipped to this range."""

_GAMMA_SHAPE = 0.4
_MIN_MAGNITUDE = 1e-10  # Relative to the peak. Published implementations substitute it for an exact zero.
_BLOCK_SAMPLES = 60 * SAMPLE_RATE
_MIN_SILENCE_SAMPLES = SAMPLE_RATE // 1000


def estimate_wada_snr(samples: Waveform, *, keep_digital_silence: bool = False) -> float:
    """Return the WADA-SNR estimate in dB, or NaN for digital silence.

    Exact zeros are excluded, because a noise gate that mutes 7% of a recording would give an estimate of 100 dB.
    `keep_digital_silence=True` includes them, as published implementations do.
    """
    peak = level.compute_peak_amplitude(samples)
    if peak == 0:
        return float("nan")
    sample_count, magnitude_sum, log_magnitude_sum = 0, 0.0, 0.0
    for block in _iterate_blocks(samples):
        magnitudes = np.abs(block) / np.float32(peak)
        magnitudes = (
            magnitudes.clip(min=_MIN_MAGNITUDE) if keep_digital_silence else magnitudes[magnitudes > _MIN_MAGNITUDE]
        )
        sample_count += len(magnitudes)
        magnitude_sum += float(magnitudes.sum(dtype=np.float64))
        log_magnitude_sum += float(np.log(magnitudes).sum(dtype=np.float64))
    return float(
        np.interp(np.log(magnitude_sum / sample_count) - log_magnitude_sum / sample_count, compute_g_curve(), SNRS_DB)
    )


def compute_digital_silence_fraction(samples: Waveform) -> float:
    """Return the fraction of samples in runs of exact zeros of at least 1 ms, or NaN if `samples` is empty.

    Shorter runs occur at the zero crossings of quiet audio.
    """
    silent_count = 0
    for block in _iterate_blocks(samples):
        run_lengths = np.diff(intervals.find_runs(block == 0))
        silent_count += int(run_lengths[run_lengths >= _MIN_SILENCE_SAMPLES].sum())
    return silent_count / len(samples) if len(samples) else float("nan")


@functools.cache
def compute_g_curve() -> Float64Array:
    """Return G at each of `SNRS_DB`, from the characteristic function phi of speech plus unit noise.

    E|z| = (2 / pi) * integral of (1 - phi) / t^2, and E ln|z| = integral of (exp(-t) - phi) / t.
    """
    log_t = np.linspace(-40, 25, 1301)
    t = np.exp(log_t)
    scale = np.sqrt(10 ** (SNRS_DB[:, None] / 10) / (_GAMMA_SHAPE * (_GAMMA_SHAPE + 1)))
    # Use the log domain, because 1 - phi suffers catastrophic cancellation at small t.
    log_phase = np.log1p(-2 * np.sin(_GAMMA_SHAPE * np.arctan(scale * t) / 2) ** 2)
    log_phi = log_phase - _GAMMA_SHAPE / 2 * np.log1p((scale * t) ** 2) - t**2 / 2
    mean_magnitude = 2 / np.pi * np.trapezoid(-np.expm1(log_phi) / t, log_t)
    mean_log_magnitude = np.trapezoid(np.exp(-t) - np.exp(log_phi), log_t)
    return np.log(mean_magnitude) - mean_log_magnitude


def _iterate_blocks(samples: Waveform) -> Iterator[Waveform]:
    return (samples[start : start + _BLOCK_SAMPLES] for start in range(0, len(samples), _BLOCK_SAMPLES))
