"""Exclusive locks between processes. The operating system releases the lock of a killed process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from ausculta.core.errors import InputError


@contextmanager
def hold_lock(target: Path, *, blocking: bool) -> Iterator[None]:
    """Lock `target` through the empty file `.NAME.lock` in its directory, which is deleted on exit.

    If another run holds the lock, wait if `blocking` is true, and otherwise raise `InputError`.
    """
    lock_path = target.with_name(f".{target.name}.lock")
    lock = filelock.FileLock(lock_path)
    try:
        lock.acquire(blocking=blocking)
    except filelock.Timeout as error:
        raise InputError(f"Another run is writing {target}. Wait for it to finish, or choose another path.") from error
    try:
        yield
    finally:
        # Unlink while locked: filelock makes a waiter that opened the old inode retry with a new file.
        # On Windows, filelock deletes the file itself.
        if os.name == "posix":
            with suppress(OSError):
                lock_path.unlink()
        lock.release()
