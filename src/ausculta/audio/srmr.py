"""The speech-to-reverberation modulation energy ratio (Falk, Zheng and Chan, 2010).

This is the original measure: a time-domain gammatone bank, Hilbert envelopes and no normalisation. All
filters are linear, so each is applied blockwise as its exact frequency response, and the envelopes are
decimated. SciPy's FFT releases the GIL.
"""

import functools

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from ausculta.audio import level
from ausculta.audio.decode import SAMPLE_RATE
from ausculta.core.types import Float32Array, Float64Array, Waveform

_EAR_Q, _MIN_BANDWIDTH_HZ = 9.26449, 24.7  # Glasberg and Moore's equivalent rectangular bandwidth.
_CORNER_HZ = _EAR_Q * _MIN_BANDWIDTH_HZ
_CENTRES_HZ = np.geomspace(125 + _CORNER_HZ, SAMPLE_RATE / 2 + _CORNER_HZ, 24)[:-1] - _CORNER_HZ
_BANDWIDTHS_HZ = _CENTRES_HZ / _EAR_Q + _MIN_BANDWIDTH_HZ
_MODULATIONS_HZ = np.geomspace(4, 128, 8)
_MODULATION_Q = 2
_SPEECH_BAND_COUNT = 4
_FRAME_SAMPLES, _HOP_SAMPLES = 4096, 1024

_DECIMATION = 8  # Preserves modulation frequencies up to 1 kHz.
_WARMUP_SAMPLES = 24_576  # Ten time constants of the 4 Hz filter.
_LOOKAHEAD_SAMPLES = 2_048  # The Hilbert transform is non-causal.
_BLOCK_SIZES = (2**16, 3 * 2**15, 2**17, 3 * 2**16)


def compute_srmr(samples: Waveform) -> float:
    """Return the ratio of low-frequency to high-frequency modulation energy, which reverberation reduces.

    The result is NaN for digital silence and for input shorter than 256 ms.
    """
    peak = level.compute_peak_amplitude(samples)
    if len(samples) < _FRAME_SAMPLES or peak == 0:
        return float("nan")
    energy = _compute_modulation_energy(samples, peak)
    band_count = _count_modulation_bands(energy)
    return float(energy[:, :_SPEECH_BAND_COUNT].sum() / energy[:, _SPEECH_BAND_COUNT:band_count].sum())


def _count_modulation_bands(energy: Float64Array) -> int:
    """Count the modulation bands that start within the bandwidth of the cochlear band at 90% cumulative energy."""
    cumulative_fraction = energy.sum(axis=1).cumsum() / energy.sum()
    half_widths = np.tan(np.pi * _MODULATIONS_HZ / SAMPLE_RATE) / _MODULATION_Q * SAMPLE_RATE / (2 * np.pi)
    return int((_MODULATIONS_HZ - half_widths < _BANDWIDTHS_HZ[np.argmax(cumulative_fraction > 0.9)]).sum())


def _compute_modulation_energy(samples: Waveform, peak: float) -> Float64Array:
    """Return the energy summed over all frames, with shape `(cochlear band, modulation band)`."""
    sample_count = len(samples)
    energy = np.zeros((len(_CENTRES_HZ), len(_MODULATIONS_HZ)))
    start = 0
    while start < sample_count:
        block_size = next(
            (
                block_size
                for block_size in _BLOCK_SIZES
                if block_size - _WARMUP_SAMPLES - _LOOKAHEAD_SAMPLES >= sample_count - start
            ),
            _BLOCK_SIZES[-1],
        )
        stop = start + block_size - _WARMUP_SAMPLES - _LOOKAHEAD_SAMPLES
        excerpt = samples[max(start - _WARMUP_SAMPLES, 0) : stop + _LOOKAHEAD_SAMPLES]
        block = np.zeros(block_size, np.float32)
        block[max(_WARMUP_SAMPLES - start, 0) :][: len(excerpt)] = excerpt / np.float32(peak)
        energy += _compute_block_energy(
            block, _compute_frame_weights(np.arange(start, min(stop, sample_count), _DECIMATION), sample_count)
        )
        start = stop
    return energy


def _compute_frame_weights(sample_indices: NDArray[np.int64], length: int) -> Float32Array:
    """Return the sum of the squared Hamming windows at each of `sample_indices`, which replaces explicit framing.

    As in the authors' toolbox, one frame ends after each hop, the first ones starting before the signal.
    """
    offsets = sample_indices % _HOP_SAMPLES + np.arange(0, _FRAME_SAMPLES, _HOP_SAMPLES)[:, None]
    frame_mask = sample_indices - offsets + _FRAME_SAMPLES - _HOP_SAMPLES < length
    return (np.hamming(_FRAME_SAMPLES)[offsets] ** 2 * frame_mask).sum(axis=0).astype(np.float32)


def _compute_block_energy(block: Waveform, weights: Float32Array) -> Float32Array:
    cochlear_responses, modulation_responses = _compute_filter_responses(len(block))
    spectrum = fft.rfft(block)[:-1]
    energy = []
    for band_response in cochlear_responses:
        # The inverse FFT of the positive frequencies is the analytic signal at half the sample rate.
        envelope = np.abs(fft.ifft(spectrum * band_response, overwrite_x=True))
        filtered = fft.irfft(
            fft.rfft(envelope)[: modulation_responses.shape[1]] * modulation_responses, overwrite_x=True
        )
        energy.append(np.square(filtered[:, _WARMUP_SAMPLES // _DECIMATION :][:, : len(weights)]) @ weights)
    return np.array(energy)


@functools.cache
def _compute_filter_responses(block_size: int) -> tuple[NDArray[np.complex64], NDArray[np.complex64]]:
    radians = 2 * np.pi * np.arange(block_size // 2) / block_size
    delay = np.exp(-1j * radians)
    cochlear_responses = np.empty((len(_CENTRES_HZ), block_size // 2), np.complex64)
    for band_index, centre in enumerate(2 * np.pi * _CENTRES_HZ / SAMPLE_RATE):
        cochlear_responses[band_index] = _compute_gammatone_response(delay, band_index) / np.abs(
            _compute_gammatone_response(np.exp([-1j * centre]), band_index)
        )
    return cochlear_responses, _compute_modulation_responses(radians[: block_size // _DECIMATION // 2 + 1]).astype(
        np.complex64
    )


def _compute_gammatone_response(delay: NDArray[np.complex128], band_index: int) -> NDArray[np.complex128]:
    """Return the unnormalised response of Slaney's fourth-order gammatone filter at `delay` = 1/z."""
    pole = np.exp(2 * np.pi * (-1.019 * _BANDWIDTHS_HZ[band_index] + 1j * _CENTRES_HZ[band_index]) / SAMPLE_RATE)
    pole_term, conjugate_term = 1 / (1 - pole * delay), 1 / (1 - pole.conjugate() * delay)
    return pole_term**4 + conjugate_term**4


def _compute_modulation_responses(radians: Float64Array) -> NDArray[np.complex128]:
    """Return the responses of second-order band-pass filters, by the bilinear transform at the full sample rate."""
    s = 1j * np.tan(radians / 2) / np.tan(np.pi * _MODULATIONS_HZ[:, None] / SAMPLE_RATE)
    return s / _MODULATION_Q / (s**2 + s / _MODULATION_Q + 1)
