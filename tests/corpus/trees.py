"""Synthetic corpus directories and annotation text."""

import numpy as np

from ausculta.audio.write import write_wav
from ausculta.runtime.digest import create_seeded_rng

SENTINEL_WORD = "zebracake"
"""A word in every synthetic transcript, which must not appear in any message."""


def create_audio_files(root, *names):
    """Write 2 s of distinct noise to each of `names`. The content is always WAV: the decoder ignores the suffix."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        write_wav(root / name, create_seeded_rng(name).normal(0, 0.1, 32_000).astype(np.float32))
    return root


def write_text_file(root, name, text, encoding="utf-8"):
    """Write `text` to `root / name` without newline translation, and return the path."""
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_bytes(text.encode(encoding))
    return root / name


def format_pitt_transcript(group="Control", mmse="29"):
    """Return a CHAT transcript in which the participant speaks from 0.5 to 1.5 s."""
    return (
        "@UTF8\n@Begin\n@Languages:\teng\n@Participants:\tPAR Participant, INV Investigator\n"
        f"@ID:\teng|Pitt|PAR|71;|female|{group}||Participant|{mmse}||\n@ID:\teng|Pitt|INV|||||Investigator|||\n"
        f"*INV:\tgo on . \x150_400\x15\n*PAR:\t&uh a {SENTINEL_WORD} . \x15500_1500\x15\n%mor:\tn|mismatch\n@End\n"
    )


def format_rttm(*turns, recording="a"):
    """Return one RTTM line per `(speaker, start_seconds, end_seconds)` turn."""
    return "".join(
        f"SPEAKER {recording} 1 {start} {end - start:.3f} <NA> <NA> {name} <NA> <NA>\n" for name, start, end in turns
    )


def summarise_recordings(corpus):
    """Return `(label, speaker, split, score)` by file stem."""
    return {
        recording.path.stem: (recording.label, recording.speaker, recording.split, recording.score)
        for recording in corpus
    }


def convert_to_seconds(intervals):
    """Return sample `intervals` as nested lists of seconds."""
    return (intervals / 16_000).tolist()
