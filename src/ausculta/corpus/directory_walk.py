"""Lists files recursively, skipping hidden files and the metadata of archivers and file managers."""

import os
from pathlib import Path
from typing import NoReturn

from ausculta.core.errors import InputError

MAX_FILE_COUNT = 1_000_000

_IGNORED_PREFIXES = (".", "~$", "__MACOSX", "@eaDir")


def list_files_recursively(directory: Path) -> list[Path]:
    """Return the sorted paths of the visible files under `directory`, following symbolic links that form no cycle.

    Raises:
        InputError: If a directory is unreadable, or there are more than `MAX_FILE_COUNT` files.
    """
    paths: list[Path] = []
    for parent_name, directory_names, file_names in os.walk(
        directory, onerror=_raise_unreadable_directory, followlinks=True
    ):
        parent = Path(parent_name)
        directory_names[:] = [
            child
            for child in directory_names
            if not child.startswith(_IGNORED_PREFIXES) and not _is_symlink_cycle(parent / child)
        ]
        paths += [parent / child for child in file_names if not child.startswith(_IGNORED_PREFIXES)]
        if len(paths) > MAX_FILE_COUNT:
            raise InputError(
                f"{directory} contains more than the limit of {MAX_FILE_COUNT:,} files. Select a subdirectory."
            )
    return sorted(paths)


def _is_symlink_cycle(directory: Path) -> bool:
    return directory.is_symlink() and any(
        ancestor.resolve().is_relative_to(directory.resolve()) for ancestor in directory.parents
    )


def _raise_unreadable_directory(error: OSError) -> NoReturn:
    raise InputError(f"The directory {error.filename} cannot be read: {error.strerror}.") from error
