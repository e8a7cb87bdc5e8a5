"""Reverberation by convolution with a room impulse response."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy import signal

from ausculta.audio.impulse_response import find_direct_path_index
from ausculta.audio.level import compute_energy
from ausculta.core.types import Intervals, Waveform
from ausculta.runtime.digest import EXCLUDE_FROM_DIGEST, compute_digest

T60_SECONDS = {1: 0.3, 2: 0.5, 3: 0.7, 4: 0.9}

_T60_RELATIVE_TOLERANCE = 0.15
_MAX_RESPONSE_COUNT = 24


def apply_impulse_response(samples: Waveform, response: Waveform) -> Waveform:
    """Convolve `samples` with `response`, preserving their length, alignment and energy.

    The direct-path delay is removed so that regions stay valid, and the level is restored so that it is no confound.
    """
    delay_samples = find_direct_path_index(response)
    reverberant = signal.oaconvolve(samples, response.astype(np.float32))[delay_samples : delay_samples + len(samples)]
    reverberant *= np.float32(np.sqrt(compute_energy(samples) / max(compute_energy(reverberant), 1e-30)))
    return reverberant


@dataclass(frozen=True, eq=False)
class Reverb:
    """Convolution with one of `responses`, whose reverberation times (T60) span `t60_range` seconds."""

    level: int
    source: str
    t60_range: tuple[float, float]
    responses: tuple[Waveform, ...] = field(metadata=EXCLUDE_FROM_DIGEST, repr=False)
    digest: str
    factor: ClassVar[str] = "reverb"

    @classmethod
    def from_nearest_responses(
        cls, level: int, source: str, responses: Sequence[Waveform], t60_seconds: Sequence[float]
    ) -> "Reverb":
        """Select the `responses` whose `t60_seconds` is within 15% of `T60_SECONDS[level]`, or else the nearest one."""
        relative_errors = np.abs(np.asarray(t60_seconds) / T60_SECONDS[level] - 1)
        response_count = int(np.clip(np.sum(relative_errors <= _T60_RELATIVE_TOLERANCE), 1, _MAX_RESPONSE_COUNT))
        selected_indices = np.sort(np.argsort(relative_errors, kind="stable")[:response_count])
        selected_responses, selected_t60 = (
            tuple(responses[index] for index in selected_indices),
            np.asarray(t60_seconds)[selected_indices],
        )
        return cls(
            level,
            source,
            (float(selected_t60.min()), float(selected_t60.max())),
            selected_responses,
            compute_digest(selected_responses),
        )

    @property
    def setting(self) -> str:
        """The T60 range, for tables."""
        return "T60 " + "-".join(dict.fromkeys(f"{seconds:.2f}" for seconds in self.t60_range)) + " s"

    def apply(self, samples: Waveform, speech_regions: Intervals, rng: np.random.Generator) -> Waveform:
        """Return `samples` convolved with a response that is drawn with `rng`."""
        return apply_impulse_response(samples, self.responses[rng.integers(len(self.responses))])
