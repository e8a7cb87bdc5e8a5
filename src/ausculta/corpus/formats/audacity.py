"""Audacity label tracks: start and end in seconds and a label on each line."""

import re
from pathlib import Path

from ausculta.core.errors import InputError
from ausculta.corpus.annotation import Segment
from ausculta.corpus.formats.markup import remove_event_codes, split_speaker_prefixes
from ausculta.corpus.formats.times import parse_seconds
from ausculta.corpus.speaker_names import (
    are_mostly_speaker_codes,
    are_speaker_names,
    is_speaker_code,
    parse_speaker_label,
)

_NUMBER = r"-?\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?"
# Without a tab the times need decimals, so that a transcript of counting ("93 86 79") is not a label track.
_LABEL_LINE = re.compile(rf"(?=\S+ *\t|-?\d+[.,]\d+ +-?\d+[.,]\d)({_NUMBER})\s+({_NUMBER})(?:\s+(.*))?")
# A track that a spreadsheet saved with other separators must be rejected, not read as a transcript of numbers.
_SPREADSHEET_LINE = re.compile(r'"?\d+[.,]\d+"?[\t;,]"?\d+(?:[.,]\d+)?"?[\t;,]')
_FREQUENCY_RANGE_PREFIX = "\\"


def is_label_track(content: str) -> bool:
    """Return whether at least half of the lines of `content` start with two times."""
    lines = [line for _, line in _list_label_lines(content)]
    timed_count = sum(bool(_LABEL_LINE.fullmatch(line) or _SPREADSHEET_LINE.match(line)) for line in lines)
    return bool(lines) and 2 * timed_count >= len(lines)


def parse_label_track(content: str, path: Path) -> list[Segment]:
    """Return one segment per label, which is a speaker code, `Name: text` or text.

    Raises:
        InputError: For a line without two times; it names `path` and the line number.
    """
    rows = []
    for line_number, line in _list_label_lines(content):
        location = f"{path}, line {line_number}"
        match = _LABEL_LINE.fullmatch(line)
        if match is None:
            raise InputError(f"{location}: is not an Audacity label, which is start, end and text separated by tabs")
        rows.append((parse_seconds(match[1], location), parse_seconds(match[2], location), match[3] or ""))
    rows.sort(key=lambda row: row[0])  # Audacity exports several tracks one after another.
    labels = [label for _, _, label in rows]
    if any(map(is_speaker_code, labels)) and are_speaker_names(labels):
        return [Segment(label or None, None, start, end) for start, end, label in rows]
    if are_mostly_speaker_codes(labels):
        return [Segment(parse_speaker_label(label), None, start, end) for start, end, label in rows]
    return [
        Segment(speaker, None, start, end, remove_event_codes(text))
        for (start, end, _), (speaker, text) in zip(rows, split_speaker_prefixes(labels), strict=True)
    ]


def _list_label_lines(content: str) -> list[tuple[int, str]]:
    lines = enumerate((line.strip() for line in content.split("\n")), start=1)
    return [(line_number, line) for line_number, line in lines if line and not line.startswith(_FREQUENCY_RANGE_PREFIX)]
