"""Kaldi's `segments` file, with the speakers of the adjacent `utt2spk`."""

import math
from collections import defaultdict
from pathlib import Path

from ausculta.core.errors import InputError
from ausculta.corpus.annotation import Segment
from ausculta.corpus.formats.times import parse_seconds
from ausculta.corpus.text import read_keyed_lines


def read_kaldi_segments(path: Path) -> dict[str, list[Segment]]:
    """Return the segments by recording id. Raises `InputError` for a malformed entry."""
    speakers = read_keyed_lines(path.with_name("utt2spk"))
    segments = defaultdict(list)
    for entry_number, (utterance_id, value) in enumerate(read_keyed_lines(path).items(), start=1):
        fields, location = value.split(), f"{path}, entry {entry_number}"
        if len(fields) not in (3, 4) or utterance_id not in speakers:
            raise InputError(f"{location}: must read `utterance recording start end`, with the utterance in utt2spk")
        start, end = (parse_seconds(field, location) for field in fields[1:3])
        segments[fields[0]].append(Segment(speakers[utterance_id], None, start, math.inf if end == -1 else end))
    return dict(segments)
