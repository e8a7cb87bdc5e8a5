"""Simulates a 16-bit recorder with insufficient input gain."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ausculta.core.types import Intervals, Waveform

GAIN_DB = {1: -6, 2: -12, 3: -20, 4: -30}


@dataclass(frozen=True)
class Gain:
    """Attenuation by `GAIN_DB[level]`, followed by 16-bit quantisation."""

    level: int
    factor: ClassVar[str] = "gain"
    source: ClassVar[str] = "synthetic"

    @property
    def setting(self) -> str:
        """The gain in dB, for tables."""
        return f"{GAIN_DB[self.level]} dB"

    def apply(self, samples: Waveform, speech_regions: Intervals, rng: np.random.Generator) -> Waveform:
        """Return the attenuated and quantised `samples`."""
        return (np.round(samples * 32768 * 10 ** (GAIN_DB[self.level] / 20)) / 32768).astype(np.float32)
