"""Synthetic speech from the eSpeak engine inside Praat, for the demo and for tests."""

import threading

import numpy as np
from parselmouth.praat import call

from ausculta.audio.decode import SAMPLE_RATE
from ausculta.core.types import Waveform

VOICES = (*(f"Male{number}" for number in range(1, 8)), *(f"Female{number}" for number in range(1, 6)))

_praat_lock = threading.Lock()  # Praat's command interpreter keeps global state.


def synthesise_speech(
    text: str, *, voice: str = "Female2", pitch_multiplier: float = 1.0, words_per_minute: float = 170
) -> Waveform:
    """Synthesise the English `text` at a peak amplitude of 0.5. `pitch_multiplier` (0.5 to 2) scales the voice's F0.

    The output is reproducible only in a new process: eSpeak keeps state between calls, and its breath noise uses C's
    `rand`, which other libraries call and reseed.
    """
    with _praat_lock:
        synthesiser = call("Create SpeechSynthesizer", "English (America)", voice)
        call(synthesiser, "Speech output settings", SAMPLE_RATE, 0.01, pitch_multiplier, 1.0, words_per_minute, "IPA")
        _, sound = call(synthesiser, "To Sound", text, "yes")
    samples = sound.values[0]
    return (0.5 * samples / np.abs(samples).max()).astype(np.float32)
