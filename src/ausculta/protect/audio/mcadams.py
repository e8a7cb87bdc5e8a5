"""McAdams anonymisation, the signal-processing baseline of the VoicePrivacy challenges."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ausculta.core.errors import InputError
from ausculta.core.types import Float64Array, Waveform
from ausculta.corpus.audio_view import DecodedView
from ausculta.protect.base import setting

_HOP_SAMPLES, _FRAME_SAMPLES, _LPC_ORDER = 160, 320, 20
_BLOCK_FRAMES = 2000
# The squared window sums to one at 50% overlap.
_WINDOW = np.sin(np.pi * (np.arange(_FRAME_SAMPLES) + 0.5) / _FRAME_SAMPLES)


@dataclass(frozen=True)
class McAdams:
    """Shifts the formants. Words remain, and an attacker who knows the method can still recognise speakers."""

    name: ClassVar[str] = "mcadams"

    coefficient: float = setting(0.8, "McAdams coefficient: the exponent applied to each LPC pole angle.")
    spread: float = setting(0.0, "Maximum random deviation of the coefficient, sampled per recording.")

    def __post_init__(self) -> None:
        if not 0.3 <= self.coefficient - self.spread <= self.coefficient + self.spread <= 1:
            raise InputError(
                "The settings must satisfy 0.3 <= coefficient - spread <= coefficient + spread <= 1, "
                f"got coefficient={self.coefficient}, spread={self.spread}."
            )

    def protect(self, view: DecodedView, rng: np.random.Generator) -> Waveform:
        """Return the waveform of `view` resynthesised from warped LPC poles, at its original peak amplitude."""
        from scipy.signal import lfilter

        coefficient = self.coefficient + self.spread * rng.uniform(-1, 1)
        padded = np.pad(view.samples, (_HOP_SAMPLES, _FRAME_SAMPLES))
        all_frames, output = sliding_window_view(padded, _FRAME_SAMPLES)[::_HOP_SAMPLES], np.zeros_like(padded)
        for block_start in range(0, len(all_frames), _BLOCK_FRAMES):
            frames = all_frames[block_start : block_start + _BLOCK_FRAMES].astype(np.float64) * _WINDOW
            source_filters = compute_lpc_coefficients(frames)
            warped_filters = warp_pole_angles(source_filters, coefficient)
            for index, frame in enumerate(frames):
                start = (block_start + index) * _HOP_SAMPLES
                output[start : start + _FRAME_SAMPLES] += (
                    lfilter(source_filters[index], warped_filters[index], frame) * _WINDOW
                )
        output = output[_HOP_SAMPLES:-_FRAME_SAMPLES]
        return output * (np.abs(view.samples).max() / max(np.abs(output).max(), np.float32(1e-20)))


def compute_lpc_coefficients(frames: Float64Array) -> Float64Array:
    """Return the LPC whitening filters `(frame, order + 1)` of `frames` `(frame, sample)`, by autocorrelation."""
    autocorrelation = np.fft.irfft(np.abs(np.fft.rfft(frames, 2 * _FRAME_SAMPLES)) ** 2)[:, : _LPC_ORDER + 1]
    autocorrelation[:, 0] = autocorrelation[:, 0] * (1 + 1e-9) + 1e-20
    toeplitz = autocorrelation[:, np.abs(np.subtract.outer(np.arange(_LPC_ORDER), np.arange(_LPC_ORDER)))]
    return np.column_stack([np.ones(len(frames)), -np.linalg.solve(toeplitz, autocorrelation[:, 1:, None])[..., 0]])


def warp_pole_angles(filters: Float64Array, coefficient: float) -> Float64Array:
    """Return `filters` `(frame, order + 1)` with the angle of each complex pole raised to the power `coefficient`."""
    order = filters.shape[1] - 1
    companion = np.tile(np.eye(order, k=-1), (len(filters), 1, 1))
    companion[:, 0] = -filters[:, 1:]
    poles = np.linalg.eigvals(companion)
    angles = np.angle(poles)
    warped_poles = np.where(
        poles.imag == 0, poles, np.abs(poles) * np.exp(1j * np.sign(angles) * np.abs(angles) ** coefficient)
    )
    polynomials = np.zeros(filters.shape, dtype=np.complex128)
    polynomials[:, 0] = 1
    for pole in warped_poles.T:
        polynomials[:, 1:] -= pole[:, None] * polynomials[:, :-1]
    return polynomials.real
