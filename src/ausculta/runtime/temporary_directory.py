"""Owner-only temporary directories for patient audio. Those of a killed run are deleted by the next run."""

import functools
import platform
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from ausculta.runtime.atomic_io import restrict_to_owner
from ausculta.runtime.digest import compute_digest


class PrivateTemporaryDirectory:
    """An owner-only directory at `path`, deleted by `close` or when this object is garbage-collected."""

    def __init__(self) -> None:
        remove_abandoned_directories()
        self.path = Path(tempfile.mkdtemp(prefix=_get_prefix()))
        restrict_to_owner(self.path)
        lock = FileLock(self.path / "lock", thread_local=False)
        lock.acquire()
        (self.path / "was-locked").touch()
        self._finalizer = weakref.finalize(self, _remove_directory, self.path, lock)

    def close(self) -> None:
        """Release the lock and delete the directory."""
        self._finalizer()


def is_private_temporary_file(path: Path) -> bool:
    """Return whether `path` is inside a `PrivateTemporaryDirectory` of this host."""
    prefix = _get_prefix()
    return any(part.startswith(prefix) for part in path.parts)


def remove_abandoned_directories() -> None:
    """Delete each `PrivateTemporaryDirectory` left on this host by a killed run."""
    for marker_path in Path(tempfile.gettempdir()).glob(f"{_get_prefix()}*/was-locked"):
        with suppress(OSError):
            with FileLock(marker_path.with_name("lock"), blocking=False):
                pass  # Windows cannot delete the lock file while it is held.
            shutil.rmtree(marker_path.parent)


@functools.cache
def _get_prefix() -> str:
    # The prefix is host-specific, because a lock on a shared file system may be invisible to other hosts.
    return f"ausculta-{compute_digest(platform.node())[:8]}-"


def _remove_directory(directory: Path, lock: FileLock) -> None:
    lock.release()
    shutil.rmtree(directory, ignore_errors=True)
