"""The JSON output of Whisper and WhisperX."""

import json
import math
from itertools import groupby
from pathlib import Path
from typing import Any

from ausculta.core.errors import InputError
from ausculta.corpus.annotation import Segment, Word, join_text, list_time_spans
from ausculta.corpus.formats.markup import remove_event_codes
from ausculta.corpus.formats.times import parse_seconds
from ausculta.corpus.text import read_text


def read_whisper_json(path: Path) -> list[Segment]:
    """Return the segments, split where the speaker of the words changes. Raises `InputError` for other JSON."""
    try:
        document = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: is not valid JSON") from None
    except RecursionError:
        document = None
    match document:
        case {"segments": list(entries)} | list(entries):
            return [
                segment
                for number, entry in enumerate(entries, start=1)
                for segment in _parse_segment(entry, f"{path}, segment {number}")
            ]
        case {"text": str(text)}:
            return [Segment(text=remove_event_codes(text))]
    raise InputError(f"{path}: is not Whisper or WhisperX output, which has a list `segments`")


def _parse_segment(entry: Any, location: str) -> list[Segment]:
    if not isinstance(entry, dict) or not isinstance(entry.get("text"), str) or not {"start", "end"} <= entry.keys():
        raise InputError(f"{location}: needs `start`, `end` and `text`")
    start, end = parse_seconds(entry["start"], location), parse_seconds(entry["end"], location)
    word_entries = entry.get("words") or []
    if not isinstance(word_entries, list) or not all(isinstance(word, dict) for word in word_entries):
        raise InputError(f"{location}: `words` must be a list of objects")
    segment_speaker = speaker = _get_speaker(entry)
    attributed_words = []
    for word_entry in word_entries:
        # WhisperX gives no time and no speaker to a word that it cannot align, such as a numeral.
        speaker = _get_speaker(word_entry) or speaker
        attributed_words.append((speaker, _parse_word(word_entry, location)))
    runs = [(name, tuple(word for _, word in run)) for name, run in groupby(attributed_words, key=lambda pair: pair[0])]
    if len(runs) < 2:
        words = runs[0][1] if runs else ()
        return [Segment(segment_speaker or speaker, None, start, end, remove_event_codes(entry["text"]), words)]
    segments = []
    for index, (name, words) in enumerate(runs):
        spans = list_time_spans(words) or [(start, start)]
        run_start, run_end = start if index == 0 else spans[0][0], end if index == len(runs) - 1 else spans[-1][1]
        segments.append(Segment(name, None, run_start, run_end, remove_event_codes(join_text(words)), words))
    return segments


def _get_speaker(entry: dict[str, Any]) -> str | None:
    return None if entry.get("speaker") in (None, "") else str(entry["speaker"])


def _parse_word(entry: dict[str, Any], location: str) -> Word:
    def get_number(*keys: str) -> float | None:
        value = next((entry[key] for key in keys if key in entry), None)
        return (
            None
            if value is None or (isinstance(value, float) and math.isnan(value))
            else parse_seconds(value, location)
        )

    text = str(entry.get("word", entry.get("text", ""))).strip()
    return Word(text, get_number("start"), get_number("end"), get_number("probability", "score", "confidence"))
