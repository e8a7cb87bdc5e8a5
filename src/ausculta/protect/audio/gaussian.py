"""The privacy paper's additive Gaussian noise baseline."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ausculta.core.errors import InputError
from ausculta.core.types import Waveform
from ausculta.corpus.audio_view import DecodedView
from ausculta.protect.base import setting


@dataclass(frozen=True)
class Gaussian:
    """Adds white Gaussian noise. Words and voice remain recognisable."""

    name: ClassVar[str] = "gaussian"

    sigma: float = setting(0.001, "Standard deviation of the noise; full scale is 1.")

    def __post_init__(self) -> None:
        if not 0 < self.sigma <= 1:
            raise InputError(f"The setting sigma must be in (0, 1], got {self.sigma}.")

    def protect(self, view: DecodedView, rng: np.random.Generator) -> Waveform:
        """Return the waveform of `view` plus white noise with standard deviation `sigma`."""
        return view.samples + np.float32(self.sigma) * rng.standard_normal(len(view.samples), dtype=np.float32)
