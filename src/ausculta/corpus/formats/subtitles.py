"""WebVTT and SRT, with speakers in voice tags (Teams) or in `Name:` prefixes (Zoom, WhisperX)."""

import re
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path

from more_itertools import split_before

from ausculta.core.errors import InputError
from ausculta.corpus.annotation import Segment
from ausculta.corpus.formats.markup import remove_event_codes, split_speaker_prefixes
from ausculta.corpus.speaker_names import are_speaker_names, is_speaker_code
from ausculta.corpus.text import read_text

_UNPADDED_TIMESTAMP = re.compile(r"\b(\d:\d{1,2}:\d{1,2}\.)(\d{1,2})\b")
_UNPADDED_TIMING_LINE = re.compile(r"^\d:\d:\d{1,2}\.\d+ -->", re.MULTILINE)
_TIMING_LINE_WITHOUT_ARROW = re.compile(r"^(?!.*-->)\d+:\d\d:\d\d[,.]\d{3}\W+\d+:\d\d", re.MULTILINE)
_TIMING_LINE = re.compile(r"^\d+:[\d:.,]+ *-->", re.MULTILINE)
_EMPTY_SRT_CUE = re.compile(r"^\d+\n\d+:[\d:,]+ --> [\d:,]+(?=\s*\Z|[ \t]*\n\s*\n\d+\n\d+:)", re.MULTILINE)
_SRT_POSITION_TAG = re.compile(r"\{\\an?\d+\}")
_VOICE_TAG_START = re.compile(r"(?=<v[ .\t])")


def has_cue_timings(content: str) -> bool:
    """Return whether `content` has a `start --> end` line."""
    return _TIMING_LINE.search(content) is not None


def read_subtitles(path: Path) -> list[Segment]:
    """Return one segment per cue and speaker. Raises `InputError` for a malformed file or cue."""
    content = read_text(path).strip()
    cues = _parse_cues(content, path) if content else []
    if "<u>" in content:
        # Whisper's --highlight_words repeats a cue once per word, with that word underlined.
        repeats = (list(group) for _, group in groupby(cues, key=lambda cue: (cue.speaker, cue.text)))
        cues = [replace(group[0], end_seconds=group[-1].end_seconds) for group in repeats]
    if not any(cue.speaker for cue in cues):
        cues = _assign_heading_speakers(cues) or _assign_prefixed_speakers(_split_dialogue_cues(cues))
    return [replace(cue, text=remove_event_codes(cue.text)) for cue in cues]


def _parse_cues(content: str, path: Path) -> list[Segment]:
    import webvtt

    if _UNPADDED_TIMING_LINE.search(content):
        # Teams pads no field, so its 0:0:2.90 is 2 s and 90 ms.
        content = _UNPADDED_TIMESTAMP.sub(lambda match: match[1] + match[2].zfill(3), content)
    if match := _TIMING_LINE_WITHOUT_ARROW.search(content):
        # The SRT parser would append this cue to the text of the previous one.
        line_number = content.count("\n", 0, match.start()) + 1
        raise InputError(f"{path}, line {line_number}: needs --> between its start and end times")
    format_name = "vtt" if content.startswith("WEBVTT") else path.suffix.lower()[1:]
    if format_name == "srt":
        # Whisper writes cues without text, which the parser rejects. The newline preserves the line numbers.
        content = _SRT_POSITION_TAG.sub("", _EMPTY_SRT_CUE.sub("\n", content))
    try:
        document = webvtt.from_string(content, format=format_name)
    except webvtt.WebVTTError:
        raise InputError(f"{path}: is not a valid {'WebVTT' if format_name == 'vtt' else 'SRT'} file") from None
    if document.parse_issues:
        raise InputError(f"{path}, line {document.parse_issues[0].line}: is not a cue with a start and an end time")
    cues = []
    for caption in document.captions:
        start, end = caption.start_in_milliseconds / 1000, caption.end_in_milliseconds / 1000
        spans = (webvtt.Caption(text=span.strip()) for span in _VOICE_TAG_START.split(caption.raw_text) if span.strip())
        cues += [Segment(span.voice, None, start, end, span.text.strip()) for span in spans if span.text.strip()]
    return cues


def _assign_heading_speakers(cues: list[Segment]) -> list[Segment]:
    """Return `cues` with their first lines as speakers, as in older Teams exports, or [] if those are not names."""
    parts = [cue.text.partition("\n") for cue in cues]
    names = [name.strip() for name, _, _ in parts]
    has_speaker_evidence = 2 * len(set(names)) <= len(names) or all(map(is_speaker_code, names))
    if not (has_speaker_evidence and all(text for _, _, text in parts) and are_speaker_names(names)):
        return []
    return [replace(cue, speaker=name, text=part[2]) for cue, name, part in zip(cues, names, parts, strict=True)]


def _split_dialogue_cues(cues: list[Segment]) -> list[Segment]:
    """Split a cue before each later line that starts with a speaker code. The parts have the times of the cue."""
    segments = []
    for cue in cues:
        for lines in split_before(cue.text.split("\n"), lambda line: bool(split_speaker_prefixes([line])[0][0])):
            segments.append(replace(cue, text="\n".join(lines)))
    return segments


def _assign_prefixed_speakers(cues: list[Segment]) -> list[Segment]:
    prefixed_texts = split_speaker_prefixes([cue.text for cue in cues])
    names = [speaker for speaker, _ in prefixed_texts if speaker]
    # Zoom and WhisperX name every cue, so an unnamed one is unattributed. Subtitlers name only a change of speaker.
    is_whisperx = any(cue.text.startswith("[SPEAKER_") for cue in cues)
    names_changes_only = not is_whisperx and all(first != second for first, second in pairwise(names))
    segments: list[Segment] = []
    for cue, (speaker, text) in zip(cues, prefixed_texts, strict=True):
        inherited_speaker = segments[-1].speaker if segments and names_changes_only else None
        segments.append(replace(cue, speaker=speaker or inherited_speaker, text=text))
    return segments
