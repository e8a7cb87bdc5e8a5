"""The default feature protection. It uses no speaker embedding, mean F0 or intensity."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ausculta.core.errors import InputError
from ausculta.core.types import IndexArray
from ausculta.protect.base import setting
from ausculta.protect.features.protector import Protector

# For a 7 s clip, these are 0.35, 0.3, 0.6 and 0.6 times each measure's standard deviation over LibriSpeech.
# Rate and intonation have more noise because they are more speaker-specific.
_PAUSE_NOISE_STD = {"pause_share": 0.033, "log_mean_pause_s": 0.06}
_RATE_NOISE_STD = {"log_voiced_runs_per_second": 0.15}
_INTONATION_NOISE_STD = {"log_log_f0_sd": 0.2}
_NOISE_RANGE = (0.1, 10)


@dataclass(frozen=True)
class Timing:
    """Releases only the pause share, mean pause duration and speaking rate, with added noise."""

    name: ClassVar[str] = "timing"
    hides_words: ClassVar[bool] = True
    hides_voice: ClassVar[bool] = True
    needs_training: ClassVar[bool] = False
    needs_labels: ClassVar[bool] = False

    noise: float = setting(1.0, "Noise scale of the measures. Higher is more private and less accurate.")
    with_rate: bool = setting(True, "Release the speaking rate (voiced runs per second).")
    with_intonation: bool = setting(False, "Release F0 variability, which leaks more speaker identity.")

    def __post_init__(self) -> None:
        # Zero noise is rejected: the denominator of an exact `pause_share` reveals the recording's length.
        if not _NOISE_RANGE[0] <= self.noise <= _NOISE_RANGE[1]:
            raise InputError(
                f"The setting noise must be between {_NOISE_RANGE[0]} and {_NOISE_RANGE[1]}, got {self.noise}."
            )

    def fit(self, table: pd.DataFrame, speaker_ids: IndexArray, labels: NDArray[Any] | None, seed: int) -> Protector:
        """Return `build_protector()`. The arguments are ignored, because nothing is learned."""
        return self.build_protector()

    def build_protector(self) -> Protector:
        """Return the protector that adds duration-dependent noise to the selected measures."""
        std_by_column = _PAUSE_NOISE_STD | (_RATE_NOISE_STD if self.with_rate else {})
        std_by_column |= _INTONATION_NOISE_STD if self.with_intonation else {}
        noise_std = self.noise * np.array(list(std_by_column.values()))
        return replace(Protector.build_identity(list(std_by_column)), noise=noise_std, scales_noise_by_duration=True)
