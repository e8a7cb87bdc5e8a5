"""Acoustic measures of the recording conditions: noise, reverberation, level, bandwidth and duration."""

import numpy as np
from scipy import fft

from ausculta.audio.decode import SAMPLE_RATE
from ausculta.audio.level import compute_level_dbfs
from ausculta.audio.snr import compute_digital_silence_fraction, estimate_wada_snr
from ausculta.audio.srmr import compute_srmr
from ausculta.core.types import Waveform

ACOUSTIC_MEASURES = ("snr", "srmr", "digital_silence", "level", "bandwidth", "duration")

_FRAME_SAMPLES = 512
_FRAMES_PER_BATCH = 2048
_BANDWIDTH_DROP_DB = 50
# The Blackman-Harris window is computed here, because importing scipy.signal takes a sixth of a short `predict` run.
_TAPER_PHASES = 2 * np.pi * np.outer(np.arange(_FRAME_SAMPLES) / _FRAME_SAMPLES, range(4))
_TAPER = (np.cos(_TAPER_PHASES) @ [0.35875, -0.48829, 0.14128, -0.01168]).astype(np.float32)


def compute_acoustic_measures(samples: Waveform, *, keep_digital_silence: bool = False) -> dict[str, float]:
    """Return each of `ACOUSTIC_MEASURES`, or NaN where it is undefined.

    The SNR is in dB, the level in dBFS, the bandwidth in Hz and the duration in seconds. `keep_digital_silence` is
    passed to `estimate_wada_snr`.
    """
    return {
        "snr": estimate_wada_snr(samples, keep_digital_silence=keep_digital_silence),
        "srmr": compute_srmr(samples),
        "digital_silence": compute_digital_silence_fraction(samples),
        "level": compute_level_dbfs(samples),
        "bandwidth": compute_bandwidth_hz(samples),
        "duration": len(samples) / SAMPLE_RATE,
    }


def compute_bandwidth_hz(samples: Waveform) -> float:
    """Return the highest frequency whose long-term power is within 50 dB of the spectral peak, or NaN for silence.

    Telephone channels and lossy codecs reduce it.
    """
    frames = samples[: len(samples) // _FRAME_SAMPLES * _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES)
    power = np.zeros(_FRAME_SAMPLES // 2 + 1)
    for start in range(0, len(frames), _FRAMES_PER_BATCH):
        batch = frames[start : start + _FRAMES_PER_BATCH]
        power += np.square(np.abs(fft.rfft((batch - batch.mean(axis=1, keepdims=True)) * _TAPER))).sum(axis=0)
    passband_bins = np.flatnonzero(power > power.max() * 10 ** (-_BANDWIDTH_DROP_DB / 10))
    return float(passband_bins[-1] * SAMPLE_RATE / _FRAME_SAMPLES) if len(passband_bins) else float("nan")
