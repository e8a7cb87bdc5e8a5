"""A small corpus of synthetic speakers, and test signals with known prosody."""

import functools

import numpy as np
import pandas as pd

from ausculta.audio import synthesis
from ausculta.audio.pitch import track_pitch
from ausculta.audio.prosody import compute_contour_features, compute_mean_intensity_db
from ausculta.audio.write import write_wav
from ausculta.runtime.processes import run_in_subprocess

SENTENCES = (
    "The boy is taking biscuits from the jar. His stool is about to fall over.",
    "Mother dries a plate by the window. Water runs out of the sink, onto the floor.",
)
SPEAKERS = {
    "Adams": ("Male1", 0.8),
    "Baker": ("Female2", 1.1),
    "Clark": ("Male3", 1.2),
    "Davis": ("Female4", 1.4),
    "Evans": ("Male7", 0.6),
    "Frost": ("Female5", 0.85),
}


@functools.cache
def synthesise_text(text, **voice_options):
    """Synthesise `text` in a subprocess, so that the samples do not depend on the order of the tests."""
    return run_in_subprocess(synthesis.synthesise_speech, text, **voice_options)


def synthesise_utterance(speaker_name, sentence_index=0):
    """Return `SENTENCES[sentence_index]` in the voice of `SPEAKERS[speaker_name]`."""
    voice, pitch_multiplier = SPEAKERS[speaker_name]
    return synthesise_text(SENTENCES[sentence_index], voice=voice, pitch_multiplier=pitch_multiplier)


def write_corpus(directory, speaker_count=6, visit_count=2):
    """Create `directory` with one recording per speaker and visit, and return the manifest's path."""
    directory.mkdir(parents=True)
    rows = []
    for speaker_index, speaker_name in enumerate(list(SPEAKERS)[:speaker_count]):
        for visit in range(visit_count):
            write_wav(directory / f"{speaker_name}-{visit}.wav", synthesise_utterance(speaker_name, visit))
            label = ("control", "case")[speaker_index % 2]
            rows.append(
                (
                    f"{speaker_name}-{visit}.wav",
                    speaker_name,
                    f"2031-0{visit + 1}",
                    label,
                    60 + speaker_index,
                    SENTENCES[visit],
                )
            )
    pd.DataFrame(rows, columns=["path", "speaker", "visit", "label", "age", "text"]).to_csv(
        directory / "manifest.csv", index=False
    )
    return directory / "manifest.csv"


def synthesise_tones(*segments):
    """Concatenate two-harmonic tones. Each segment is `(duration_seconds, frequency_hz)`; 0 Hz is silence."""
    waveforms = []
    for duration_seconds, frequency_hz in segments:
        phase = 2 * np.pi * frequency_hz * np.arange(round(duration_seconds * 16_000)) / 16_000
        waveforms.append(0.2 * np.sin(phase) + 0.1 * np.sin(2 * phase))
    return np.concatenate(waveforms).astype(np.float32)


def measure_prosody(samples):
    """Return the prosodic measures of Praat's pitch contour, with no denoising."""
    global_measures = {"duration_s": len(samples) / 16_000, "mean_intensity_db": compute_mean_intensity_db(samples)}
    return global_measures | compute_contour_features(track_pitch(samples))
