"""Splits long audio into windows of bounded length at low-energy points."""

from ausculta.audio.decode import SAMPLE_RATE
from ausculta.core.types import Waveform

_BLOCK_SAMPLES = SAMPLE_RATE // 10


def split_at_low_energy(samples: Waveform, max_seconds: float) -> list[slice]:
    """Return consecutive slices of at most `max_seconds` that cover `samples`.

    Each slice is at least a quarter of `max_seconds` long, unless it is the only one.
    """
    max_samples = round(max_seconds * SAMPLE_RATE)
    windows, start = [], 0
    while len(samples) - start > max_samples:
        search_start = start + max_samples // 2
        search_end = min(start + max_samples, len(samples) - max_samples // 4)
        blocks = samples[search_start : search_end - (search_end - search_start) % _BLOCK_SAMPLES].reshape(
            -1, _BLOCK_SAMPLES
        )
        split_index = search_start + int(blocks.var(axis=1).argmin()) * _BLOCK_SAMPLES + _BLOCK_SAMPLES // 2
        windows.append(slice(start, split_index))
        start = split_index
    return [*windows, slice(start, len(samples))]
