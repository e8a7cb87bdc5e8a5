"""Simulates a band-limited microphone or transmission channel."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import signal

from ausculta.audio.decode import SAMPLE_RATE
from ausculta.core.types import Intervals, Waveform

CUTOFF_HZ = {1: 7000, 2: 5500, 3: 4000, 4: 3000}


@dataclass(frozen=True)
class BandLimit:
    """A linear-phase low-pass filter at `CUTOFF_HZ[level]`."""

    level: int
    factor: ClassVar[str] = "bandwidth"
    source: ClassVar[str] = "synthetic"

    @property
    def setting(self) -> str:
        """The cutoff frequency, for tables."""
        return f"up to {CUTOFF_HZ[self.level]} Hz"

    def apply(self, samples: Waveform, speech_regions: Intervals, rng: np.random.Generator) -> Waveform:
        """Return the low-pass filtered `samples`, without delay."""
        taps = signal.firwin(255, CUTOFF_HZ[self.level], window="blackman", fs=SAMPLE_RATE)
        return signal.oaconvolve(samples, taps.astype(np.float32), mode="same")
