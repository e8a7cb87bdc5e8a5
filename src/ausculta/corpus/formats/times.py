"""Time fields of annotation files."""

import math

from ausculta.core.errors import InputError


def parse_seconds(value: object, location: str) -> float:
    """Return `value`, a number or its text with a decimal point or comma, as a finite float.

    Raises:
        InputError: Naming `location` and not `value`, which could be speech.
    """
    try:
        seconds = float(str(value).replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not math.isfinite(seconds):
        raise InputError(f"{location}: has a time that is not a number")
    return seconds
