"""The privacy paper's time stretching. It does not state the direction of its factor 2.5; we use it as a speed-up."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ausculta.audio.tempo import change_tempo
from ausculta.core.errors import InputError
from ausculta.core.types import Waveform
from ausculta.corpus.audio_view import DecodedView
from ausculta.protect.base import setting


@dataclass(frozen=True)
class TimeStretch:
    """Changes the tempo but not F0. Words and voice remain recognisable; pauses and speaking rate are altered."""

    name: ClassVar[str] = "time-stretch"

    rate: float = setting(2.5, "Tempo factor; values below 1 slow the speech down.")

    def __post_init__(self) -> None:
        if not 0.25 <= self.rate <= 4:
            raise InputError(f"The setting rate must be between 0.25 and 4, got {self.rate}.")

    def protect(self, view: DecodedView, rng: np.random.Generator) -> Waveform:
        """Return the waveform of `view` at `rate` times its tempo."""
        return change_tempo(view.samples, self.rate)
