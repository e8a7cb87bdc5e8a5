"""TalkBank's CHAT transcripts."""

import re
import unicodedata
import warnings
from pathlib import Path
from typing import Any

from ausculta.core.errors import InputError
from ausculta.corpus.annotation import Role, Segment
from ausculta.corpus.text import read_text

# Older files name the media inside the bullet, and a dash marks time skipped after it.
_BULLET = re.compile('\x15(?:%\\w+:"[^"\x15]*"_)?(\\d+)_(\\d+)-?\x15')
_MAIN_TIER_WITHOUT_CODE = re.compile(r"^\*(?![^\s:]+:)", re.MULTILINE)
_INTERPOSED_WORD = re.compile(r"&\*([^\s:]+):(\S+)")
_REPETITION = re.compile(r"(<[^<>]*>|(?<![^\s<])[^\s<>\[\]]+) *(?:\[(?!x )[^\[\]]*\] *)*\[x (\d{1,2})\]")
_NON_WORD = re.compile(
    r"""\[[^\[\]]*\]        # Scoped codes, replacements, comments and postcodes.
    | \x15[^\x15]*\x15      # Links to pictures and text files.
    | &[={}][^\s<>]*        # Events, and the delimiters of long events.
    | \([\d:.]+\)(?!\w)     # Pauses.""",
    re.VERBOSE,
)
_WORD_MARKUP = re.compile(
    r"""[@$].*              # Form, language and part-of-speech markers.
    | ↫[^↫]*↫               # Repeated segments of a stuttered word.
    | [\u02c8\u02cc]        # Stress marks, which Unicode classifies as letters.
    | (?<=[⌈⌉⌊⌋])\d         # Overlap indices.""",
    re.VERBOSE,
)
_GREEK_VOICE_MARKERS = "ξἩΫ"  # Breathy voice, laughter and yawning, in conversation analysis.
_UNTRANSCRIBED = frozenset({"xxx", "yyy", "www", "xx", "yy"})
_ROLES: dict[str, Role] = {
    **dict.fromkeys(["Participant", "Patient", "Subject"], "participant"),
    **dict.fromkeys(["Investigator", "Clinician", "Doctor", "Nurse", "Therapist"], "other"),
}


def read_chat(path: Path) -> list[Segment]:
    """Return one segment per time bullet or untimed utterance. Raises `InputError` for a malformed file."""
    utterances, participants = _parse_file(path)
    roles = {participant.code: _ROLES.get(participant.role) for participant in participants}
    segments = []
    for utterance in utterances:
        # Each bullet times the text before it, so the text after the last one is untimed.
        parts = [*_BULLET.split(utterance.annotated or ""), None, None]
        for text, start, end in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            times = (int(start) / 1000, int(end) / 1000) if start and end else (None, None)
            chunks = [
                utterance.participant,
                *_INTERPOSED_WORD.sub("\0\\1\0\\2\0\0", _remove_codes(text or "")).split("\0"),
            ]
            for index, (code, chunk) in enumerate(zip(chunks[::2], chunks[1::2], strict=True)):
                speaker, words = code or utterance.participant, " ".join(_extract_words(chunk))
                if words or (start and index == 0):
                    start_seconds, end_seconds = times if speaker == utterance.participant else (None, None)
                    segments.append(Segment(speaker, roles.get(speaker), start_seconds, end_seconds, words))
    return segments


def read_chat_demographics(path: Path) -> dict[str, dict[str, str]]:
    """Return, by speaker code, the non-empty `@ID` fields among age, sex, group and education."""
    demographics = {}
    for participant in _parse_file(path)[1]:
        years = participant.age.years if participant.age else None
        fields = {"age": years, "sex": participant.sex, "group": participant.group, "education": participant.education}
        demographics[participant.code] = {name: str(value).strip() for name, value in fields.items() if value}
    return demographics


def _parse_file(path: Path) -> tuple[list[Any], list[Any]]:
    """Return pylangacq's utterances and participants."""
    import pylangacq

    content = read_text(path)
    if match := _MAIN_TIER_WITHOUT_CODE.search(content):
        line_number = content.count("\n", 0, match.start()) + 1
        raise InputError(f"{path}, line {line_number}: is not a CHAT main tier, which starts like `*PAR:`")
    try:
        # Its warnings and errors quote the transcript. Strict mode rejects older, valid files.
        with warnings.catch_warnings(action="ignore"):
            chat = pylangacq.CHAT.from_strs([content], parallel=False, strict=False, mor_tier=None, gra_tier=None)
        utterances = [utterance for utterance in chat.utterances() if utterance.participant]
        participants = chat.headers()[0].participants
    except ValueError:
        utterances, participants = [], []
    if not utterances and not participants:
        raise InputError(f"{path}: is not a CHAT transcript")
    return utterances, participants


def _remove_codes(main_tier: str) -> str:
    """pylangacq's `audible` is not used: it keeps some codes and removes letters from some words."""
    expanded_text = _REPETITION.sub(lambda match: f" {match[1]} " * int(match[2]), main_tier.replace("\0", ""))
    return _NON_WORD.sub(" ", expanded_text)


def _extract_words(text: str) -> list[str]:
    # A leading 0 marks a word that was not said.
    tokens = [token for token in re.split(r"[\s<>,;]+", text) if not token.lstrip("‹“⌈⌊").startswith("0")]  # noqa: RUF001
    words = [_remove_marks(part) for token in tokens for part in re.split("[_+]", _WORD_MARKUP.sub("", token))]
    return [word for word in words if word and word.lower() not in _UNTRANSCRIBED]


def _remove_marks(word: str) -> str:
    """Remove prosody and overlap marks. Combining characters stay: many scripts spell with them."""
    word = unicodedata.normalize("NFC", word).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    word = "".join(char for char in word if unicodedata.category(char)[0] in "LMN" or char in "'-").strip("-")
    unmarked_word = word.translate(dict.fromkeys(map(ord, _GREEK_VOICE_MARKERS)))
    return (
        word
        if any("GREEK" in unicodedata.name(char, "") for char in unmarked_word if not char.isascii())
        else unmarked_word
    )
