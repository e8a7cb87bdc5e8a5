"""RTTM, including the recording ids and speaker names with spaces that diarisers write unescaped."""

import re
from collections import defaultdict
from pathlib import Path

from ausculta.core.errors import InputError
from ausculta.corpus.annotation import Segment
from ausculta.corpus.formats.times import parse_seconds
from ausculta.corpus.text import read_text

_OTHER_RECORD_TYPES = frozenset(
    "SPKR-INFO SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP SU CB A/P".split()  # noqa: SIM905
)
_NULL = "<NA>"
_ORTHOGRAPHY_INDEX = 5
_CONFIDENCE_OR_LOOKAHEAD = re.compile(r"<NA>|NA|-?\d*[.,]\d+", re.IGNORECASE)


def read_rttm(path: Path) -> dict[str, list[Segment]]:
    """Return the SPEAKER records by recording id. Raises `InputError` for a malformed line."""
    segments = defaultdict(list)
    for line_number, line in enumerate(read_text(path).split("\n"), start=1):
        fields, location = line.split(), f"{path}, line {line_number}"
        if not fields or fields[0].startswith((";", "#")) or fields[0].upper() in _OTHER_RECORD_TYPES:
            continue
        # The null orthography and subtype fields delimit the variable-length id from the variable-length name.
        index = next(
            (
                field_index
                for field_index in range(_ORTHOGRAPHY_INDEX, len(fields) - 1)
                if fields[field_index].upper() == fields[field_index + 1].upper() == _NULL
            ),
            _ORTHOGRAPHY_INDEX if len(fields) <= 10 else len(fields),
        )
        name_fields = fields[index + 2 :]
        if fields[0].upper() != "SPEAKER" or not name_fields or _NULL in name_fields[1:-2]:
            syntax = "SPEAKER file channel onset duration <NA> <NA> name <NA> <NA>"
            raise InputError(f"{location}: is not an RTTM line, which reads `{syntax}`")
        onset, duration = (parse_seconds(field, location) for field in fields[index - 2 : index])
        segment = Segment(_parse_speaker_name(name_fields), None, onset, onset + duration)
        segments[" ".join(fields[1 : index - 3])].append(segment)
    return dict(segments)


def _parse_speaker_name(fields: list[str]) -> str | None:
    """`fields` is the name followed by the optional confidence and signal lookahead time."""
    name_fields, optional_fields = fields[: max(1, len(fields) - 2)], fields[max(1, len(fields) - 2) :]
    for field in optional_fields:
        is_integer_confidence = field in ("0", "1") and " ".join(name_fields).lower() != "speaker"
        if is_integer_confidence or _CONFIDENCE_OR_LOOKAHEAD.fullmatch(field):
            break
        name_fields.append(field)
    name = " ".join(name_fields)
    return None if name.upper() == _NULL else name
