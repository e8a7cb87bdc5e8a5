"""Praat TextGrids, parsed by Praat itself."""

import re
import warnings
from pathlib import Path
from typing import Any

from ausculta.core.errors import InputError
from ausculta.corpus.annotation import Segment
from ausculta.corpus.formats.tiers import Tier, convert_tiers
from ausculta.corpus.formats.times import parse_seconds
from ausculta.corpus.text import validate_input_file

_DECIMAL_COMMA_TIME = re.compile(rb"^[ \t]*(?:xm(?:in|ax) ?= ?)?\d+,\d+[ \t\r]*$", re.MULTILINE)
_LISTED_TIME = r"-?\d[\d.e+-]*|--undefined--"
_LISTED_INTERVAL = re.compile(rf"^({_LISTED_TIME})\t(.*?)\t({_LISTED_TIME})$", re.MULTILINE | re.DOTALL)
_TIME_DECIMAL_COUNT = 9


def read_textgrid(path: Path) -> list[Segment]:
    """Return the labelled intervals as segments. Raises `InputError` if Praat rejects the file or would misread it."""
    import parselmouth
    from parselmouth.praat import call

    validate_input_file(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            grid = parselmouth.read(str(path))
    except (parselmouth.PraatError, UnicodeError):
        grid = None  # Praat's errors and warnings can quote labels.
    if not isinstance(grid, parselmouth.TextGrid):
        raise InputError(f"{path}: is not a TextGrid that Praat can read; open it in Praat to see the faulty line")
    # Praat silently reads 2,5 as 2. Without its null bytes, UTF-16 matches the ASCII pattern too.
    if _DECIMAL_COMMA_TIME.search(path.read_bytes().replace(b"\0", b"")):
        raise InputError(f"{path}: has times with a decimal comma; a TextGrid needs decimal points")
    tier_numbers = [
        number for number in range(1, call(grid, "Get number of tiers") + 1) if call(grid, "Is interval tier", number)
    ]
    if not tier_numbers:
        raise InputError(f"{path}: is a TextGrid with no interval tier")
    return convert_tiers([_extract_tier(grid, number, f"{path}, tier {number}") for number in tier_numbers])


def _extract_tier(grid: Any, tier_number: int, location: str) -> Tier:
    from parselmouth.praat import call

    # One listing per tier replaces three calls per interval. It omits line numbers, tier names and empty intervals.
    interval_listing = call(
        call(grid, "Extract one tier", tier_number), "List", False, _TIME_DECIMAL_COUNT, False, False
    )
    intervals = [
        Segment(None, None, parse_seconds(start, location), parse_seconds(end, location), " ".join(label.split()))
        for start, label, end in _LISTED_INTERVAL.findall(interval_listing)
        if label.strip()
    ]
    return Tier(call(grid, "Get tier name", tier_number), intervals)
