"""Generates a small synthetic cohort with a group difference in speech rate and a recording confound."""

from pathlib import Path

import numpy as np
import pandas as pd

from ausculta.audio import intervals
from ausculta.audio.decode import SAMPLE_RATE
from ausculta.audio.degradations.noise import add_at_snr
from ausculta.audio.synthesis import VOICES, synthesise_speech
from ausculta.audio.write import write_wav
from ausculta.core.types import Waveform
from ausculta.runtime.processes import run_in_subprocess
from ausculta.runtime.tables import write_table

POSITIVE_LABEL, NEGATIVE_LABEL = "case", "control"

_SUBJECTS = ("The baker", "A farmer", "My sister", "The driver", "Our teacher", "A painter", "The doctor", "His uncle")
_VERBS = ("carries", "washes", "paints", "opens", "drops", "follows", "watches", "borrows")
_OBJECTS = ("a basket", "the window", "a ladder", "the kettle", "a letter", "the curtain", "a blanket", "the wagon")
_QUIET_SNR_DB = (38, 48)
_NOISY_SNR_DB = (14, 22)


def write_cohort(
    output_directory: Path, *, speaker_count: int = 28, test_speaker_count: int = 8, visit_count: int = 2, seed: int = 0
) -> Path:
    """Write WAV files and a manifest in which cases have a lower speech rate and a lower SNR than controls.

    Args:
        output_directory: The directory for the audio and `manifest.csv`.
        speaker_count: The number of speakers, alternately controls and cases.
        test_speaker_count: How many of these speakers are in the test split.
        visit_count: The number of recordings per speaker.
        seed: The seed of all random draws.

    Returns:
        The path of the manifest.
    """
    return run_in_subprocess(_write_cohort, output_directory, speaker_count, test_speaker_count, visit_count, seed)


def _write_cohort(
    output_directory: Path, speaker_count: int, test_speaker_count: int, visit_count: int, seed: int
) -> Path:
    rng, rows = np.random.default_rng(seed), []
    for speaker_index in range(speaker_count):
        is_case = speaker_index % 2 == 1
        voice, pitch_multiplier = VOICES[speaker_index // 2 % len(VOICES)], rng.uniform(0.8, 1.25)
        words_per_minute = rng.uniform(100, 135) if is_case else rng.uniform(165, 205)
        for visit in range(1, visit_count + 1):
            sentence = " ".join(str(rng.choice(words)) for words in (_SUBJECTS, _VERBS, _OBJECTS)) + "."
            speech = synthesise_speech(
                sentence,
                voice=voice,
                pitch_multiplier=pitch_multiplier,
                words_per_minute=words_per_minute * rng.uniform(0.92, 1.08),
            )
            file_name = f"voice{speaker_index + 1:02}-{visit}.wav"
            write_wav(
                output_directory / file_name,
                _pad_and_add_noise(speech, rng.uniform(*(_NOISY_SNR_DB if is_case else _QUIET_SNR_DB)), rng),
            )
            rows.append(
                {
                    "path": file_name,
                    "speaker": f"voice{speaker_index + 1:02}",
                    "visit": visit,
                    "label": POSITIVE_LABEL if is_case else NEGATIVE_LABEL,
                    "split": "test" if speaker_index >= speaker_count - test_speaker_count else "train",
                    "severity": round((205 - words_per_minute) / 10, 1),
                    "text": sentence,
                }
            )
    write_table(pd.DataFrame(rows), output_directory / "manifest.csv")
    return output_directory / "manifest.csv"


def _pad_and_add_noise(speech: Waveform, snr_db: float, rng: np.random.Generator) -> Waveform:
    leading_samples, trailing_samples = (rng.uniform([0.3, 0], [0.6, 0.4]) * SAMPLE_RATE).astype(int)
    samples = np.pad(speech, (leading_samples, trailing_samples))
    speech_regions = intervals.add_margin(intervals.find_runs(np.abs(samples) > 0.02), SAMPLE_RATE // 50)
    return add_at_snr(samples, speech_regions, rng.standard_normal(len(samples), dtype=np.float32), snr_db)
