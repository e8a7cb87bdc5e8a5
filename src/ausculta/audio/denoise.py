"""Power spectral subtraction of a recording's noise floor and of its machine tones, before pitch tracking."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ausculta.audio.frames import find_noise_floor, slide_window
from ausculta.audio.pitch import FRAME_RATE, HOP_SAMPLES
from ausculta.core.types import BoolArray, F0Contour, FrameLevels, IndexArray, PowerSpectrum, Waveform

_STRIDE_SAMPLES = 2 * HOP_SAMPLES
_OVERLAP_FACTOR = 3
_WINDOW = np.sqrt(np.hanning(_OVERLAP_FACTOR * _STRIDE_SAMPLES + 1)[:-1]).astype(np.float32)
_OVERSUBTRACTION = 3
_MAX_NOISE_FRAMES = 200
_BLOCK_FRAMES = 30 * FRAME_RATE
# Below this range the floor is the foreground itself; above it, the pitch tracker treats the floor as silence.
_FLOOR_DISTANCE_DB = (3, 28)

_TONE_WINDOW_FRAMES = 7
_TONE_TOLERANCE = 0.0015
_TONE_BINS_PER_LOG_UNIT = 50
_MIN_TONE_FRAMES = 10
_MIN_TONE_FRACTION = 0.25


def subtract_noise(samples: Waveform, contour: F0Contour, levels: FrameLevels, foreground_db: float) -> Waveform | None:
    """Return a denoised copy of `samples`, or None if they contain no noise that the pitch tracker would track.

    `contour` and `levels` are computed from `samples`, and `foreground_db` is the level of the foreground speech. The
    noise spectrum is estimated separately in each block of 30 to 60 s.
    """
    denoised = None
    is_tone = _find_tone_frames(contour)
    for indices in np.array_split(np.arange(len(levels)), max(len(levels) // _BLOCK_FRAMES, 1)):
        noise_frames = [indices[is_tone[indices]]]
        noise_floor = find_noise_floor(levels[indices])
        if (
            noise_floor.is_stationary
            and _FLOOR_DISTANCE_DB[0] < foreground_db - noise_floor.level_db < _FLOOR_DISTANCE_DB[1]
        ):
            noise_frames.append(indices[noise_floor.frame_mask])
        if spectra := [_estimate_spectrum(samples, frames) for frames in noise_frames if len(frames)]:
            denoised = samples.copy() if denoised is None else denoised
            block = slice(indices[0] * HOP_SAMPLES, (indices[-1] + 1) * HOP_SAMPLES)
            denoised[block] = _subtract_spectrum(samples[block], np.max(spectra, axis=0))
    return denoised


def _find_tone_frames(contour: F0Contour) -> BoolArray:
    """Return a mask of the frames whose F0 varies less than that of a voice, as in a beep.

    A sustained vowel also has a few such frames, so they must be a large fraction of all frames near their F0.
    """
    is_steady = np.ptp(slide_window(contour, _TONE_WINDOW_FRAMES), axis=1) < _TONE_TOLERANCE * contour
    bins = np.round(_TONE_BINS_PER_LOG_UNIT * np.log(contour.clip(min=1))).astype(np.intp)
    steady_count, total_count = np.bincount(bins, is_steady), np.bincount(bins)
    is_tone_bin = (steady_count >= _MIN_TONE_FRAMES) & (steady_count > _MIN_TONE_FRACTION * total_count)
    return np.asarray(is_steady & is_tone_bin[bins])


def _estimate_spectrum(samples: Waveform, frame_indices: IndexArray) -> PowerSpectrum:
    """Return the mean power spectrum around the 10 ms frames `frame_indices`, which must not be empty."""
    centres = frame_indices[:: 1 + len(frame_indices) // _MAX_NOISE_FRAMES] * HOP_SAMPLES + HOP_SAMPLES // 2
    windows = sliding_window_view(samples, len(_WINDOW))
    starts = (centres - len(_WINDOW) // 2).clip(0, len(windows) - 1)
    return np.asarray(np.square(np.abs(np.fft.rfft(windows[starts] * _WINDOW, norm="ortho"))).mean(axis=0), np.float32)


def _subtract_spectrum(samples: Waveform, noise_spectrum: PowerSpectrum) -> Waveform:
    """Subtract `noise_spectrum` from `samples` by overlap-add, preserving their length and alignment."""
    delay = len(_WINDOW) - _STRIDE_SAMPLES
    windows = sliding_window_view(np.pad(samples, (delay, len(_WINDOW))), len(_WINDOW))[::_STRIDE_SAMPLES]
    spectra = np.fft.rfft(windows * _WINDOW, norm="ortho")
    power = np.square(np.abs(spectra)).clip(min=np.finfo(np.float32).tiny)
    spectra *= np.sqrt((power - _OVERSUBTRACTION * noise_spectrum).clip(min=0) / power)
    segments = (np.fft.irfft(spectra, norm="ortho") * _WINDOW).reshape(-1, _OVERLAP_FACTOR, _STRIDE_SAMPLES)
    output = np.zeros((len(segments) + _OVERLAP_FACTOR - 1, _STRIDE_SAMPLES), np.float32)
    for offset in range(_OVERLAP_FACTOR):
        output[offset : offset + len(segments)] += segments[:, offset]
    return output.ravel()[delay : delay + len(samples)] * np.float32(2 / _OVERLAP_FACTOR)
