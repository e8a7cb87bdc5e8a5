"""Speech with a long pause, and interference to add to it."""

import numpy as np

from ausculta.audio.decode import SAMPLE_RATE
from tests.voices import synthesise_utterance


def synthesise_paused_speech():
    """Return two sentences separated by 2 s of digital silence."""
    return np.r_[synthesise_utterance("Baker"), np.zeros(2 * SAMPLE_RATE, np.float32), synthesise_utterance("Baker", 1)]


def synthesise_buzz(sample_count, frequency_hz, drift=0.0):
    """Return eight harmonics of `frequency_hz`, which is modulated by the fraction `drift`."""
    phase = (
        2 * np.pi * np.cumsum(frequency_hz * (1 + drift * np.sin(np.arange(sample_count) / SAMPLE_RATE))) / SAMPLE_RATE
    )
    return sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 9))


def add_interference(speech, interference, snr_db):
    """Add `interference`, repeated to the length of `speech`, at `snr_db` relative to the non-zero speech samples."""
    gain = speech[speech != 0].std() / interference.std() * 10 ** (-snr_db / 20)
    return (speech + gain * np.resize(interference, len(speech))).astype(np.float32)
