"""Cell texts that spreadsheets, databases and statistics packages write for a missing value."""

import re

from ausculta.corpus.text import normalise_name

AMBIGUOUS_MARKERS = frozenset({"na", "nan", "none", "nil", "unk", "tbd"})
"""Markers that can also be initials, a name or a category."""

# Excel localises its error values, and LibreOffice numbers some of its own.
_ERROR_VALUE = re.compile(r"#(n/[abd]|n\.a\.?|na|nv|nd|н/д|getting_data|[¡¿]?[^\W\d][\w/]*[!?])|#{3,}|err:\d{3}")
_PUNCTUATION = re.compile(r"\?+|[-\N{EN DASH}\N{EM DASH}]+|\.+")
_MARKERS = frozenset(
    {"n/a", "n.a.", "n.a", "<na>", "null", "(null)", "\\n", "(blank)", "missing", "unknown", "undefined"}
    | {"not available", "not applicable", "not known", "not recorded", "not done", "n/k", "n/d"}
)


def is_error_value(cell: str) -> bool:
    """Return whether `cell` is a spreadsheet error value, such as `#N/A` or `#REF!`."""
    return _ERROR_VALUE.fullmatch(normalise_name(cell)) is not None


def is_missing_marker(cell: str) -> bool:
    """Return whether `cell` denotes a missing value even in a column of ids.

    >>> [is_missing_marker(cell) for cell in ("#N/A", "NULL", "?", "NA", "#12")]
    [True, True, True, False, False]
    """
    normalised_cell = normalise_name(cell)
    return normalised_cell in _MARKERS or bool(
        _PUNCTUATION.fullmatch(normalised_cell) or _ERROR_VALUE.fullmatch(normalised_cell)
    )


def is_missing_number(cell: str) -> bool:
    """Return whether `cell` denotes a missing value in a numeric column."""
    return normalise_name(cell) in {"", *AMBIGUOUS_MARKERS} or is_missing_marker(cell)
