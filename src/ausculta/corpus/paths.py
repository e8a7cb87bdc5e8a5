"""Resolves a path that was typed on another operating system."""

import functools
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from more_itertools import map_reduce

from ausculta.core.errors import InputError
from ausculta.corpus.text import format_truncated_list

# The Windows file properties dialog adds invisible direction marks to a copied path.
_PADDING = " \u200e\u200f\u202a\u202c\ufeff"
_QUOTED = re.compile("[\"\u201c\u201e](.*)[\"\u201c\u201d]|['\u2018](.*)['\u2019]")
_FILE_EXTENSION = re.compile(r"[^\s.]\.[A-Za-z0-9]{1,8}\Z|\s\.[a-z0-9]{3,4}\Z")


def strip_path_quotes(cell: str) -> str:
    """Return `cell` without the quotation marks that Windows' "Copy as path" or a terminal adds."""
    cell = cell.strip(_PADDING)
    match = _QUOTED.fullmatch(cell)
    return (match[1] or match[2] or "").strip(_PADDING) if match else cell


def has_file_extension(cell: str) -> bool:
    """Return whether `cell` ends like a file name, so that a message may quote it."""
    return _FILE_EXTENSION.search(cell) is not None


def resolve_path(base_directory: Path, cell: str) -> Path:
    """Return the file that `cell` names, or a path that does not exist if there is none.

    An exact match is preferred. Otherwise backslashes are separators, and case and Unicode normal form are ignored.
    A path with a Windows drive is from another machine: its trailing components are searched under `base_directory`.

    Raises:
        InputError: If there is no exact match and several files match.
    """
    if os.path.exists(base_directory / cell):
        return base_directory / cell
    windows_path = PureWindowsPath(cell)
    if windows_path.drive:
        parts, fallback = windows_path.parts, Path(cell)
        matches = [path for start in range(1, len(parts)) for path in _find_matches(base_directory, parts[start:])]
    else:
        typed_path = Path(os.path.expanduser(windows_path.as_posix()))
        matches, fallback = _find_matches(base_directory, typed_path.parts), base_directory / typed_path
    if len(matches) > 1:
        raise InputError(
            f"{cell}: matches several files ({format_truncated_list(map(str, matches))}); "
            "specify the exact relative path"
        )
    return matches[0] if matches else fallback


def clear_directory_index() -> None:
    """Discard the cached directory listings. File systems with coarse timestamps would otherwise keep stale ones."""
    _index_directory.cache_clear()


def _find_matches(directory: Path, parts: Sequence[str]) -> list[Path]:
    paths = [directory]
    for part in parts:
        paths = [child for path in paths for child in _find_children(path, part)]
    return [path for path in paths if os.path.isfile(path)]


def _find_children(directory: Path, name: str) -> list[Path]:
    if os.path.exists(directory / name):
        return [directory / name]
    try:
        index = _index_directory(directory.absolute(), directory.stat().st_mtime_ns)
    except (OSError, ValueError):
        return []
    return [directory / match for match in index.get(_normalise_file_name(name), [])]


@functools.lru_cache(maxsize=4096)
def _index_directory(directory: Path, modification_time_ns: int) -> dict[str, list[str]]:
    """List `directory` once for all rows. `modification_time_ns` is only part of the cache key."""
    return map_reduce(sorted(os.listdir(directory)), _normalise_file_name)


def _normalise_file_name(name: str) -> str:
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())
