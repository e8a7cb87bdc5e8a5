"""The `Degradation` protocol, and the registry of optional degradations."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ausculta.core.registry import Registry, validate_plugin_name
from ausculta.core.types import Intervals, Waveform

LEVELS = (1, 2, 3, 4)


class Degradation(Protocol):
    """A frozen dataclass that simulates one recording condition. Its fields are part of the cache key."""

    @property
    def factor(self) -> str:
        """The name of the degradation, such as `noise` or `mp3`."""

    @property
    def source(self) -> str:
        """The origin of the degradation: `real` or `synthetic`."""

    @property
    def level(self) -> int:
        """The severity, from 1 (mild) to 4 (severe)."""

    @property
    def setting(self) -> str:
        """The parameter value at this level with its unit, for tables."""

    def apply(self, samples: Waveform, speech_regions: Intervals, rng: np.random.Generator) -> Waveform:
        """Return a degraded copy of `samples` that is time-aligned with it and has the same length.

        Args:
            samples: The clean waveform.
            speech: The speech regions of `samples`.
            rng: A generator that has the same seed at every level of a factor and source.
        """


DegradationFactory = Callable[[int], Degradation]
"""Creates a degradation from its level. It is usually the class itself."""


def _validate_plugin(name: str, factory: DegradationFactory) -> None:
    validate_plugin_name(name, factory(LEVELS[0]).factor, reserved_names=("noise", "reverb"))
    if name != name.lower():
        raise ValueError("the name of a factor must be lowercase")


DEGRADATIONS: Registry[DegradationFactory] = Registry(
    "degradations",
    "ausculta.audio.degradations",
    {
        "bandwidth": "bandwidth:BandLimit",
        "clipping": "clipping:Clipping",
        "gain": "gain:Gain",
        "mp3": "codec:Mp3",
        "opus": "codec:Opus",
        "telephone": "codec:Telephone",
    },
    _validate_plugin,
)
"""The values of `--factor`. Noise and reverberation are part of every audit, so they are not selected by name."""


def pad_or_truncate(samples: Waveform, sample_count: int) -> Waveform:
    """Return `samples` truncated or zero-padded at the end to `sample_count` samples."""
    return np.pad(samples[:sample_count], (0, max(0, sample_count - len(samples))))
