"""The privacy paper's frequency masking. It specifies the number of masked mel bands; their width is our choice."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from ausculta.audio.decode import SAMPLE_RATE
from ausculta.core.errors import InputError
from ausculta.core.types import Float64Array, Waveform
from ausculta.corpus.audio_view import DecodedView
from ausculta.protect.base import setting

_TAP_COUNT = 2049
_MAX_BAND_COUNT = 80


@dataclass(frozen=True)
class FrequencyMask:
    """Removes mel bands, selected at random for each recording. Words and voice remain recognisable."""

    name: ClassVar[str] = "frequency-mask"

    masked: int = setting(3, "Number of bands to remove.")
    bands: int = setting(16, "Number of bands of equal mel width between 0 and 8 kHz.")

    def __post_init__(self) -> None:
        if not 0 < self.masked < self.bands <= _MAX_BAND_COUNT:
            raise InputError(
                f"The settings must satisfy 0 < masked < bands <= {_MAX_BAND_COUNT}, "
                f"got masked={self.masked}, bands={self.bands}."
            )

    def protect(self, view: DecodedView, rng: np.random.Generator) -> Waveform:
        """Return the waveform of `view` with `masked` random bands removed by a delay-compensated FIR filter."""
        from scipy import signal

        frequencies_hz = np.linspace(0, SAMPLE_RATE / 2, 2 * _TAP_COUNT - 1)
        passband_mask = ~np.isin(
            compute_mel_band_indices(frequencies_hz, self.bands), rng.choice(self.bands, self.masked, replace=False)
        )
        taps = signal.firwin2(_TAP_COUNT, frequencies_hz, passband_mask.astype(float), fs=SAMPLE_RATE).astype(
            np.float32
        )
        return signal.oaconvolve(view.samples, taps)[_TAP_COUNT // 2 : _TAP_COUNT // 2 + len(view.samples)]


def compute_mel_band_indices(frequencies_hz: Float64Array, band_count: int) -> NDArray[np.int64]:
    """Return the band index of each frequency, for `band_count` bands of equal mel width from 0 Hz to Nyquist."""
    normalised_mels = np.log1p(frequencies_hz / 700) / np.log1p(SAMPLE_RATE / 2 / 700)
    return (normalised_mels * band_count).astype(np.int64).clip(max=band_count - 1)
