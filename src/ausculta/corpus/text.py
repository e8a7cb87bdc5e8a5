"""Reads small text files, and normalises and formats the names in them."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from ausculta.core.errors import InputError

MAX_FILE_BYTES = 100_000_000

_MIN_SENTENCE_WORD_COUNT, _MAX_NAME_WORD_COUNT, _MAX_DIAGNOSIS_WORD_COUNT = 3, 5, 10
_UNSPACED_SENTENCE = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uff0c\u3002]{10}")
_CLINICAL_TERM = re.compile(
    r"alzheimer|aphasi|cogniti|kogniti|control|demen[tczs]|depressi|diagnos|disease|disorder|healthy|impair|parkinson"
    r"|syndrome|\b(?:ad|mci|ftd)\b",
    re.IGNORECASE,
)


def validate_input_file(path: Path) -> None:
    """Raise `InputError` if `path` is not a file, or is larger than `MAX_FILE_BYTES`."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: is larger than the limit of {MAX_FILE_BYTES // 10**6} MB")


def read_text(path: Path) -> str:
    """Return the UTF-8 text of `path`. Raise `InputError` if it is missing, unreadable, too large or not UTF-8."""
    validate_input_file(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        # The chained exception would contain the file's content.
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8 (in Excel, 'CSV UTF-8')") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from error


def normalise_name(name: str) -> str:
    """Return a comparison key for `name` that ignores case, extra whitespace and Unicode compatibility forms.

    >>> normalise_name("  Probable  AD ")
    'probable ad'
    """
    if name.isascii():
        return " ".join(name.lower().split())
    visible_text = "".join(char for char in name if unicodedata.category(char) != "Cf")
    return " ".join(unicodedata.normalize("NFKC", visible_text).casefold().split())


def is_possible_speech(cell: str) -> bool:
    """Return whether `cell` resembles a sentence more than a name, an id or a diagnosis.

    >>> [is_possible_speech(cell) for cell in ("the boy falls", "Maria de la Cruz", "mild cognitive impairment")]
    [True, False, False]
    """
    words = cell.split()
    if len(words) < _MIN_SENTENCE_WORD_COUNT:
        return _UNSPACED_SENTENCE.search(cell) is not None
    if _CLINICAL_TERM.search(cell):
        return len(words) > _MAX_DIAGNOSIS_WORD_COUNT
    return len(words) > _MAX_NAME_WORD_COUNT or 2 * sum(word[0].islower() for word in words) > len(words)


def read_keyed_lines(path: Path) -> dict[str, str]:
    """Read a Kaldi file of `key value` lines. Raise `InputError` if a key repeats with a different value."""
    entries: dict[str, str] = {}
    for line_number, line in enumerate(read_text(path).split("\n"), start=1):
        if fields := line.split(maxsplit=1):
            value = "".join(fields[1:]).strip()
            if entries.setdefault(fields[0], value) != value:
                raise InputError(f"{path}, line {line_number}: repeats an earlier line's key")
    return entries


def format_truncated_list(names: Iterable[str], max_count: int = 5, *, keep_order: bool = False) -> str:
    """Join the first `max_count` of `names` for a message. They are sorted unless `keep_order` is true.

    >>> format_truncated_list("abcd", max_count=2)
    'a, b and 2 more'
    """
    ordered_names = list(names) if keep_order else sorted(names)
    return ", ".join(ordered_names[:max_count]) + (
        f" and {len(ordered_names) - max_count} more" if len(ordered_names) > max_count else ""
    )
