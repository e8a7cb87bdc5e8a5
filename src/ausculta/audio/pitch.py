"""Voicing and fundamental frequency by Praat's autocorrelation method, on a fixed grid of frames."""

import numpy as np

from ausculta.audio.autocorrelation import HOP_SAMPLES as HOP_SAMPLES
from ausculta.audio.autocorrelation import WINDOW_SAMPLES, track_pitch_by_autocorrelation
from ausculta.audio.decode import SAMPLE_RATE
from ausculta.core.types import F0Contour, Waveform

FRAME_RATE = SAMPLE_RATE // HOP_SAMPLES


_SILENCE_THRESHOLD = 0.03
_CLICK_FRAMES = 10
_MAX_PEAK_RATIO = 2.5
_BLOCK_FRAMES = 120 * FRAME_RATE
_CONTEXT_FRAMES = FRAME_RATE


def track_pitch(samples: Waveform, *, reference_waveform: Waveform | None = None, fast: bool = False) -> F0Contour:
    """Track F0 as Praat's `To Pitch` does with its default settings, in bounded memory.

    Args:
        samples: The waveform. Input of 40 ms or less is unvoiced.
        reference_waveform: The recording that contains `samples`. The silence threshold is relative to its peak
            amplitude, or to that of `samples` if it is None.
        fast: Use the NumPy implementation, which is three times as fast. Reported measurements use Praat.

    Returns:
        F0 in Hz with shape `(len(samples) // HOP_SAMPLES,)`, and 0 for unvoiced frames.
    """
    contour = np.zeros(len(samples) // HOP_SAMPLES)
    if len(samples) <= WINDOW_SAMPLES:
        return contour
    peak = _compute_robust_peak(samples if reference_waveform is None else reference_waveform)
    for start in range(0, len(contour), _BLOCK_FRAMES):
        end = min(start + _BLOCK_FRAMES, len(contour))
        context_start, context_end = max(start - _CONTEXT_FRAMES, 0), min(end + _CONTEXT_FRAMES, len(contour))
        # Praat centres its frames, so each block includes the remainder samples to stay on the recording's grid.
        block = samples[context_start * HOP_SAMPLES : context_end * HOP_SAMPLES + len(samples) % HOP_SAMPLES]
        if _compute_centred_peak(block):
            block_contour = (_track_with_numpy if fast else _track_with_praat)(block, _SILENCE_THRESHOLD * peak)
            contour[start:end] = block_contour[start - context_start : end - context_start]
    return contour


def _track_with_praat(block: Waveform, silence_amplitude: float) -> F0Contour:
    import parselmouth

    # Praat's threshold is relative to the peak amplitude of its input.
    pitch = parselmouth.Sound(block, SAMPLE_RATE).to_pitch_ac(
        silence_threshold=silence_amplitude / _compute_centred_peak(block)
    )
    return _pad_to_frame_grid(pitch.selected_array["frequency"], int(pitch.x1 * FRAME_RATE), block)


def _track_with_numpy(block: Waveform, silence_amplitude: float) -> F0Contour:
    return _pad_to_frame_grid(
        track_pitch_by_autocorrelation(block, silence_amplitude), WINDOW_SAMPLES // 2 // HOP_SAMPLES, block
    )


def _pad_to_frame_grid(block_contour: F0Contour, first_frame_index: int, block: Waveform) -> F0Contour:
    return np.pad(
        block_contour, (first_frame_index, len(block) // HOP_SAMPLES - first_frame_index - len(block_contour))
    )


def _compute_robust_peak(samples: Waveform) -> float:
    """Return the peak amplitude, limited to `_MAX_PEAK_RATIO` times that of the loudest frames.

    Praat treats frames below 3% of the peak as silence, so one click would turn quiet speech into pauses. Speech
    stays below the limit.
    """
    frames = samples[: len(samples) // HOP_SAMPLES * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)
    mean = samples.mean(dtype=np.float64)
    frame_peaks = np.sort(np.maximum(frames.max(axis=1) - mean, mean - frames.min(axis=1)))
    loud_frame_peak = frame_peaks[-min(len(frame_peaks), max(_CLICK_FRAMES, len(frame_peaks) // 200))]
    return min(_compute_centred_peak(samples), _MAX_PEAK_RATIO * float(loud_frame_peak) or np.inf)


def _compute_centred_peak(samples: Waveform) -> float:
    mean = samples.mean(dtype=np.float64)
    return float(max(samples.max() - mean, mean - samples.min()))
