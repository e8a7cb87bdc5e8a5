"""Untimed plain-text transcripts, including PROCESS's speaker prefixes, pauses and events."""

import re
from itertools import pairwise

from more_itertools import split_before

from ausculta.corpus.annotation import Segment
from ausculta.corpus.formats.markup import has_event_codes, remove_event_codes, split_speaker_prefixes
from ausculta.corpus.speaker_names import is_capitalised_name, is_speaker_code

# A transcript in one manifest cell has its speaker changes within a line.
_INLINE_SPEAKER_CHANGE = re.compile(r"(?<![\w*])(?=(?:Pat|Oth|PAT|OTH|PAR|INV) ?:)")
_TIME = r"\d{1,2}:\d\d(?::\d\d)?(?:[.,]\d{1,3})?"
_BRACKETED_TIME = rf"[\[(]{_TIME}(?: ?-+>? ?{_TIME})?[\])]"
# An unbracketed time needs its seconds field, because a speaker can begin a line with a time of day.
_LINE_TIMESTAMP = re.compile(rf"^(?:{_BRACKETED_TIME}|(?=\d+:\d\d:\d\d){_TIME})\s*| ?{_BRACKETED_TIME}(?=:)")
_SPEAKER_HEADING = re.compile(rf"\[?{_TIME}\]?\s+([^:]{{1,60}})|([^:]{{1,60}}?)\s+[\[(]?{_TIME}[\])]?")


def parse_plain_text(content: str) -> list[Segment]:
    """Return one untimed segment per speaker prefix. A line without a prefix continues the previous segment."""
    lines = [line.strip() for line in _INLINE_SPEAKER_CHANGE.sub("\n", content).splitlines() if line.strip()]
    lines = [text for line in _convert_speaker_headings(lines) if (text := _LINE_TIMESTAMP.sub("", line))]
    groups = split_before(split_speaker_prefixes(lines), lambda line: bool(line[0]))
    turns = [(group[0][0], [text for _, text in group]) for group in groups]
    # The set of events is open, so in a transcript with any markup every bracketed note is one.
    has_markup = any(speaker for speaker, _ in turns) or has_event_codes(content)
    return [
        Segment(speaker, text=remove_event_codes(" ".join(texts), all_brackets=has_markup)) for speaker, texts in turns
    ]


def _convert_speaker_headings(lines: list[str]) -> list[str]:
    """Convert lines of a name and a time, which Otter, Teams and Word write above each turn, to `Name:` prefixes."""
    names = list(map(_parse_speaker_heading, lines))
    if sum(map(bool, names)) < 2 or any(first and second for first, second in pairwise(names)):
        return lines
    return [
        f"{previous_name}: {line}" if previous_name else line
        for previous_name, name, line in zip(["", *names], names, lines, strict=False)
        if not name
    ]


def _parse_speaker_heading(line: str) -> str:
    match = _SPEAKER_HEADING.fullmatch(line)
    name = (match[1] or match[2]) if match else ""
    return name if is_speaker_code(name) or is_capitalised_name(name) else ""
