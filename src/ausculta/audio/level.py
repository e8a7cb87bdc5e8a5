"""Energy, peak amplitude and level of a waveform."""

import numpy as np

from ausculta.core.types import Waveform

_BLOCK_SAMPLES = 16_384


def compute_inner_product(first: Waveform, second: Waveform) -> float:
    """Return the inner product, accumulated in float32 within blocks for speed and in float64 across for accuracy."""
    aligned_length = len(first) // _BLOCK_SAMPLES * _BLOCK_SAMPLES
    block_sums = np.einsum(
        "ij,ij->i",
        first[:aligned_length].reshape(-1, _BLOCK_SAMPLES),
        second[:aligned_length].reshape(-1, _BLOCK_SAMPLES),
    )
    return float(block_sums.sum(dtype=np.float64)) + float(
        np.einsum("i,i", first[aligned_length:], second[aligned_length:])
    )


def compute_energy(samples: Waveform) -> float:
    """Return the sum of the squared samples."""
    return compute_inner_product(samples, samples)


def compute_peak_amplitude(samples: Waveform) -> float:
    """Return the maximum absolute sample value, or 0 if `samples` is empty."""
    return max(float(samples.max(initial=0)), -float(samples.min(initial=0)))


def compute_level_dbfs(samples: Waveform) -> float:
    """Return the mean power in dB relative to a full-scale square wave, or NaN for digital silence."""
    energy = compute_energy(samples)
    return float(10 * np.log10(energy / len(samples))) if energy else np.nan
