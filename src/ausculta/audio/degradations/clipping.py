"""Simulates a recorder with excessive input gain."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ausculta.core.types import Intervals, Waveform

CLIPPED_FRACTION = {1: 0.001, 2: 0.01, 3: 0.05, 4: 0.15}


@dataclass(frozen=True)
class Clipping:
    """Hard clipping of the fraction `CLIPPED_FRACTION[level]` of the non-zero samples."""

    level: int
    factor: ClassVar[str] = "clipping"
    source: ClassVar[str] = "synthetic"

    @property
    def setting(self) -> str:
        """The percentage of clipped samples, for tables."""
        return f"{100 * CLIPPED_FRACTION[self.level]:g}% of samples clipped"

    def apply(self, samples: Waveform, speech_regions: Intervals, rng: np.random.Generator) -> Waveform:
        """Return `samples` clipped symmetrically at a quantile of their magnitude."""
        nonzero_magnitudes = np.abs(samples[samples != 0])
        threshold = np.float32(
            np.quantile(nonzero_magnitudes, 1 - CLIPPED_FRACTION[self.level]) if len(nonzero_magnitudes) else 0
        )
        return samples.clip(-threshold, threshold)
