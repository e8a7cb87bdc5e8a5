"""Classifies the strings that annotation files use as speaker names, some of which are really speech."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from ausculta.corpus.text import format_truncated_list, normalise_name

PARTICIPANT_NAMES = ("par", "participant", "patient", "pat", "subject", "interviewee")
INTERVIEWER_NAMES = (
    *("inv", "investigator", "interviewer", "examiner", "experimenter", "researcher"),
    *("clinician", "doctor", "nurse", "therapist", "oth"),
)

_SPEAKER_CODE = re.compile(
    "|".join(
        [*PARTICIPANT_NAMES, *INTERVIEWER_NAMES, r"(speaker|spk|other|par|inv)([ _-]?\d{1,3}|[ _-][a-z])|spk[a-z]"]
    )
)
# Ids such as p01, and the standard CHAT codes that are not English words.
_IDENTIFIER = re.compile(r"\d|[ps]\d|[a-z]{1,3}[_-]?\d{2,4}|speakers?|chi|mot|exp|sib|adu")
_NAME_PARTICLES = frozenset({"al", "bin", "da", "de", "del", "den", "der", "di", "la", "le", "van", "von"})
_MAX_NAME_WORD_COUNT = 5
_MAX_SPEAKER_COUNT = 10


def normalise_speaker_name(name: str) -> str:
    """Return a comparison key for `name` that also ignores surrounding punctuation.

    >>> normalise_speaker_name("*INV:"), normalise_speaker_name("Inv.")
    ('inv', 'inv')
    """
    key = normalise_name(name)
    return key.strip(" .,:;*\"'") or key


def is_speaker_code(name: str) -> bool:
    """Return whether `name` is a role (PAR, Interviewer) or a diariser's label (SPEAKER_00)."""
    return _SPEAKER_CODE.fullmatch(normalise_speaker_name(name)) is not None


def is_capitalised_name(name: str) -> bool:
    """Return whether `name` is capitalised like a personal name, ignoring a suffix such as `(she/her)`."""
    words = name.partition("(")[0].split()
    return 0 < len(words) <= _MAX_NAME_WORD_COUNT and all(
        not word.islower() or word in _NAME_PARTICLES for word in words
    )


def are_speaker_names(labels: Iterable[str]) -> bool:
    """Return whether the interval `labels` have the form of a few speaker names rather than of a transcript."""
    counts = Counter(label for label in labels if label and not is_speaker_code(label))
    return len(counts) <= _MAX_SPEAKER_COUNT and all(
        label[-1] not in ".?!,。"
        and (" " not in label or is_capitalised_name(label) or (count > 1 and len(label.split()) <= 3))
        for label, count in counts.items()
    )


def are_mostly_speaker_codes(labels: Sequence[str]) -> bool:
    """Return whether more than half of the non-empty `labels` are speaker codes."""
    return 2 * sum(map(is_speaker_code, labels)) > sum(map(bool, labels))


def parse_speaker_label(label: str) -> str | None:
    """Return `label` from a track of speaker names, or None if it is empty or a comment."""
    return label if label and are_speaker_names([label]) else None


def format_speaker_names(names: Iterable[str]) -> str:
    """Return `names` for a message. Only codes and ids are quoted: any other string could be speech.

    >>> format_speaker_names(["INV", "p01", "the boy falls"])
    'INV, p01 and 1 name(s) not shown'
    """
    unique_names = set(names)
    quotable_names = [
        name for name in unique_names if is_speaker_code(name) or _IDENTIFIER.fullmatch(normalise_name(name))
    ]
    hidden_count = len(unique_names) - len(quotable_names)
    return " and ".join(
        filter(
            None, [format_truncated_list(quotable_names), f"{hidden_count} name(s) not shown" if hidden_count else ""]
        )
    )
