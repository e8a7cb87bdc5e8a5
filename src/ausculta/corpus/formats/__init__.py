"""Annotation readers: one module per file format, each returning `Segment`s."""

from collections.abc import Callable
from pathlib import Path

from ausculta.core.errors import InputError
from ausculta.corpus.annotation import Segment
from ausculta.corpus.formats.audacity import is_label_track, parse_label_track
from ausculta.corpus.formats.chat import read_chat
from ausculta.corpus.formats.elan import read_elan
from ausculta.corpus.formats.kaldi import read_kaldi_segments
from ausculta.corpus.formats.plain_text import parse_plain_text
from ausculta.corpus.formats.rttm import read_rttm
from ausculta.corpus.formats.segment_table import read_segment_table
from ausculta.corpus.formats.subtitles import has_cue_timings, read_subtitles
from ausculta.corpus.formats.textgrid import read_textgrid
from ausculta.corpus.formats.whisper import read_whisper_json
from ausculta.corpus.table import TABLE_SUFFIXES
from ausculta.corpus.text import read_text

ANY_RECORDING = ""


def _read_text_file(path: Path) -> list[Segment]:
    """Read an Audacity label track or a plain-text transcript, which have the same suffix."""
    content = read_text(path)
    if has_cue_timings(content):
        raise InputError(f"{path}: has subtitle cues; rename it with the suffix .vtt or .srt")
    return parse_label_track(content, path) if is_label_track(content) else parse_plain_text(content)


_SINGLE_RECORDING_READERS: dict[str, Callable[[Path], list[Segment]]] = {
    ".cha": read_chat,
    ".textgrid": read_textgrid,
    ".eaf": read_elan,
    ".vtt": read_subtitles,
    ".srt": read_subtitles,
    ".json": read_whisper_json,
    ".txt": _read_text_file,
    ".lab": _read_text_file,
    ".aud": _read_text_file,
} | dict.fromkeys(TABLE_SUFFIXES, read_segment_table)

ANNOTATION_SUFFIXES = (".rttm", *_SINGLE_RECORDING_READERS)


def read_annotations(path: Path) -> dict[str, list[Segment]]:
    """Read an annotation file of any supported format.

    Returns:
        The segments by recording id, or under `ANY_RECORDING` for a format that has no recording ids.

    Raises:
        InputError: If the file is missing or malformed. It quotes no content and has no chained exception.
    """
    suffix = path.suffix.lower()
    try:
        if suffix == ".rttm":
            return read_rttm(path)
        if path.name == "segments":
            return read_kaldi_segments(path)
        if suffix in _SINGLE_RECORDING_READERS:
            return {ANY_RECORDING: _SINGLE_RECORDING_READERS[suffix](path)}
        message = f"{path}: is not a known annotation format ({', '.join(ANNOTATION_SUFFIXES)}, or Kaldi's segments)"
    except InputError as error:
        message = str(error)
    # Raised outside the handler: `from None` would keep the parser's exception, which quotes speech, in __context__.
    raise InputError(message)
