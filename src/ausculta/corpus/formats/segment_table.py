"""ADReSSo's segmentation table: `speaker`, `begin` and `end` in milliseconds, and optionally `text`."""

from pathlib import Path

from ausculta.core.errors import InputError
from ausculta.corpus.annotation import Segment
from ausculta.corpus.formats.markup import remove_event_codes
from ausculta.corpus.speaker_names import normalise_speaker_name
from ausculta.corpus.table import parse_numeric_column, read_table

_SUMMARY_ROW_NAMES = frozenset({"total", "totals", "grand total", "subtotal", "sum", "mean", "average"})


def read_segment_table(path: Path) -> list[Segment]:
    """Return one segment per row, except totals. Raises `InputError` for a row without a speaker or a time."""
    table = read_table(path, ["speaker", "begin", "end"])
    segments = []
    for row, begin, end in zip(
        table.rows, parse_numeric_column(table, "begin"), parse_numeric_column(table, "end"), strict=True
    ):
        if normalise_speaker_name(row.cells.get("speaker", "")) in _SUMMARY_ROW_NAMES:
            continue
        if begin is None or end is None or "speaker" not in row.cells:
            raise InputError(f"{row.location}: needs a `speaker`, a `begin` and an `end`")
        text = remove_event_codes(row.cells.get("text", ""))
        segments.append(Segment(row.cells["speaker"], None, begin / 1000, end / 1000, text))
    return segments
