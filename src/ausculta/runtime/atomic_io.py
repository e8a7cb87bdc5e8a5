"""Atomic writes and owner-only permissions."""

import glob
import json
import math
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ausculta.core.errors import InputError
from ausculta.runtime import windows_acl

IS_WINDOWS = sys.platform == "win32"

_TOKEN_GLOB = "[0-9a-f]" * 12


def restrict_to_owner(path: Path) -> None:
    """Make an existing file or directory accessible to the current user only. Call it before writing the content.

    Sets mode 0600 or 0700 on POSIX, and an ACL on Windows, where modes have no effect. Raises `OSError` on failure.
    """
    if IS_WINDOWS:
        windows_acl.set_owner_only_acl(path)
    else:
        path.chmod(0o700 if path.is_dir() else 0o600)


def inherit_permissions(path: Path) -> None:
    """Drop the ACL that `path` inherited in an owner-only staging directory. POSIX modes are not inherited."""
    if IS_WINDOWS:
        windows_acl.set_inherited_acl(path)


def create_private_directory(directory: Path) -> None:
    """Create `directory` if it is absent, and make it owner-only."""
    directory.mkdir(mode=0o700, exist_ok=True)
    restrict_to_owner(directory)


def write_private_file(target: Path, text: str, *, overwrite: bool) -> None:
    """Atomically write `text` as UTF-8 to an owner-only file.

    Without `overwrite`, raises `FileExistsError` if `target` exists, and `InputError` if its file system has no hard
    links. `remove_private_temporaries` deletes what a killed call leaves.
    """
    temporary_path = target.with_name(f".{target.name}.{secrets.token_hex(6)}.partial")
    try:
        with open(os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            restrict_to_owner(temporary_path)
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        if overwrite:
            temporary_path.replace(target)
        else:
            _create_hard_link(temporary_path, target)
    finally:
        temporary_path.unlink(missing_ok=True)


def remove_private_temporaries(target: Path) -> None:
    """Delete the temporary copies of `target` left by killed calls of `write_private_file`."""
    for temporary_path in target.parent.glob(f".{glob.escape(target.name)}.{_TOKEN_GLOB}.partial"):
        temporary_path.unlink(missing_ok=True)


def remove_atomic_temporaries(directory: Path) -> None:
    """Delete the temporary files left in `directory` by killed calls of `write_file_atomically`."""
    for temporary_path in directory.glob(f".{_TOKEN_GLOB}.partial.*"):
        temporary_path.unlink(missing_ok=True)


def _create_hard_link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except PermissionError as error:
        raise InputError(
            f"The file system of {target.parent} cannot store a private file: like FAT and exFAT, it has no hard "
            "links. Choose a directory on another file system."
        ) from error


def sync_path(path: Path) -> None:
    """Flush a file, or a directory's entries, to disk."""
    if os.name == "posix":  # Windows cannot open a directory or flush a read-only descriptor.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def write_file_atomically(target: Path, temporary_directory: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path that replaces `target` if the block succeeds.

    The path is in `temporary_directory`, which defaults to the parent of `target`.
    """
    temporary_path = (temporary_directory or target.parent) / f".{secrets.token_hex(6)}.partial{target.suffix}"
    try:
        yield temporary_path
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def require_new_directory(target: Path) -> None:
    """Raise `InputError` unless `target` is absent or empty and its parent, which is created, is writable.

    Call it before a long computation whose result `write_directory_atomically` will write.
    """
    if has_content(target):
        raise InputError(f"{target} already exists, and is never overwritten. Choose another name, or remove it.")
    prepare_output_directory(target.resolve().parent)


@contextmanager
def write_directory_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary directory that is renamed to `target` if the block succeeds.

    Raises:
        InputError: If `require_new_directory` rejects `target`.
    """
    require_new_directory(target)
    target = target.resolve()
    temporary_path = target.with_name(f".{secrets.token_hex(6)}.partial")
    temporary_path.mkdir()
    try:
        yield temporary_path
        if target.exists():
            target.rmdir()
        temporary_path.rename(target)
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)


def write_text(target: Path, text: str) -> None:
    """Atomically write `text` to `target` as UTF-8."""
    with write_file_atomically(target) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(target: Path, content: object) -> None:
    """Atomically write `content` to `target` as JSON, with null for each non-finite float."""
    write_text(target, json.dumps(_replace_non_finite(content), indent=2, allow_nan=False) + "\n")


def _replace_non_finite(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def prepare_output_directory(directory: Path) -> None:
    """Create `directory`, and raise `InputError` if it is not writable. Call it before a long computation."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=directory):
            pass
    except OSError as error:
        raise InputError(f"Cannot write to {directory}: {error.strerror}. Choose another directory.") from error


def validate_output_is_not_input(target: Path, input_paths: Iterable[Path]) -> None:
    """Raise `InputError` if `target` is the same file as one of `input_paths`."""
    if target.exists() and any(path.exists() and os.path.samefile(target, path) for path in input_paths):
        raise InputError(f"{target} is one of the input files. Choose another name for the output.")


def has_content(path: Path) -> bool:
    """Return whether `path` exists and is not an empty directory."""
    return path.exists() and (not path.is_dir() or any(path.iterdir()))
