"""Additive noise at a signal-to-noise ratio (SNR) relative to the active speech level."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import cachetools
import numpy as np

from ausculta.audio import intervals
from ausculta.audio.container import MAX_ARRAY_CHANNEL_COUNT
from ausculta.audio.decode import read_audio
from ausculta.audio.level import compute_energy
from ausculta.core.errors import InputError
from ausculta.core.types import Intervals, Waveform
from ausculta.runtime.digest import EXCLUDE_FROM_DIGEST

SNR_DB = {1: 20, 2: 10, 3: 5, 4: 0}

_FRAME_SAMPLES = 320
_MAX_CACHE_BYTES = 100_000_000
_SILENCE_POWER_RATIO = 1e-4


def add_at_snr(samples: Waveform, speech_regions: Intervals, noise: Waveform, snr_db: float) -> Waveform:
    """Return `samples` plus `noise` scaled to `snr_db`. The result overwrites `noise`, which has the same length.

    The signal power is measured within `speech_regions`, or over all samples if `speech_regions` is empty. Pauses are
    excluded so that a speaker with more pauses does not get less noise.
    """
    speech_segments = intervals.slice_waveform(samples, speech_regions) or [samples]
    power_ratio = (
        sum(map(compute_energy, speech_segments))
        / sum(map(len, speech_segments))
        / (compute_energy(noise) / len(noise))
    )
    noise *= np.float32(np.sqrt(power_ratio / 10 ** (snr_db / 10)))
    noise += samples
    return noise


@cachetools.cached(cachetools.LRUCache(_MAX_CACHE_BYTES, lambda clip: clip.nbytes + 1), lock=threading.Lock())
def _load_non_silent_samples(path: Path, _digest: str) -> Waveform:
    clip = read_audio(path, max_channels=MAX_ARRAY_CHANNEL_COUNT)
    frames = clip[: len(clip) // _FRAME_SAMPLES * _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES)
    frame_powers = frames.var(axis=1)
    return frames[frame_powers > _SILENCE_POWER_RATIO * frame_powers.max(initial=0)].ravel()


@dataclass(frozen=True)
class NoiseLibrary:
    """Noise clips sorted by digest, so that renaming a file does not change the random selection."""

    paths: tuple[Path, ...] = field(metadata=EXCLUDE_FROM_DIGEST, repr=False)
    digests: tuple[str, ...]

    def sample_excerpt(self, sample_count: int, rng: np.random.Generator) -> Waveform:
        """Return `sample_count` zero-mean samples from a random clip and offset, looped if the clip is shorter.

        Silent frames are removed from the clip first.

        Raises:
            InputError: If every clip is silent.
        """
        for index in rng.permutation(len(self.paths)):
            if len(clip := _load_non_silent_samples(self.paths[index], self.digests[index])):
                start = rng.integers(len(clip))
                excerpt = np.concatenate([clip[start : start + sample_count], clip[: min(start, sample_count)]])
                excerpt = excerpt[:sample_count]
                repeat_count, remainder = divmod(sample_count, len(excerpt))
                excerpt -= (repeat_count * excerpt.sum() + excerpt[:remainder].sum()) / sample_count
                return np.resize(excerpt, sample_count)
        raise InputError("Every clip in the `noise=` directory is silent.")


@dataclass(frozen=True)
class Noise:
    """Additive noise at `SNR_DB[level]`: recorded noise from `library`, or white Gaussian noise if it is None."""

    level: int
    library: NoiseLibrary | None = None
    factor: ClassVar[str] = "noise"

    @property
    def source(self) -> str:
        """`real` if `library` is set, otherwise `synthetic`."""
        return "real" if self.library else "synthetic"

    @property
    def setting(self) -> str:
        """The SNR, for tables."""
        return f"SNR {SNR_DB[self.level]} dB"

    def apply(self, samples: Waveform, speech_regions: Intervals, rng: np.random.Generator) -> Waveform:
        """Return `samples` plus noise that is drawn with `rng`."""
        noise = (
            self.library.sample_excerpt(len(samples), rng)
            if self.library
            else rng.standard_normal(len(samples), np.float32)
        )
        return add_at_snr(samples, speech_regions, noise, SNR_DB[self.level])
