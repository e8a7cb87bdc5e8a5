"""An owner-only cache of arrays, keyed by content digest."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import safetensors.numpy
from numpy.typing import NDArray

from ausculta.runtime.atomic_io import prepare_output_directory, restrict_to_owner, sync_path, write_file_atomically
from ausculta.runtime.provenance import Provenance

Arrays = dict[str, NDArray[Any]]

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_MAX_HEADER_BYTES = 1 << 16


@dataclass(frozen=True)
class Cache:
    """A directory with one file per entry, which concurrent runs may share.

    An entry consists of its provenance as one line of JSON, a SHA-256 checksum and a safetensors payload.
    """

    directory: Path

    @classmethod
    def from_directory(cls, directory: str | Path | None = None) -> "Cache":
        """Open or create the cache in `directory`, which defaults to `$AUSCULTA_CACHE`, then the user cache directory.

        Raises:
            InputError: If the directory is not writable.
        """
        root_directory = Path(directory or os.environ.get("AUSCULTA_CACHE") or platformdirs.user_cache_dir("ausculta"))
        # A dedicated subdirectory, so that neither the permission change nor `clear` affects the user's files.
        entry_directory = root_directory / "ausculta-entries"
        prepare_output_directory(entry_directory)
        restrict_to_owner(entry_directory)
        return cls(entry_directory)

    def get(self, key: str) -> Arrays | None:
        """Return the arrays stored under `key`, or None if the entry is absent or corrupt."""
        try:
            with (self.directory / key).open("rb") as file:
                header, checksum, payload = file.readline(), file.read(_CHECKSUM_BYTES), file.read()
        except FileNotFoundError:
            return None
        return safetensors.numpy.load(payload) if checksum == _compute_checksum(key, header, payload) else None

    def put(self, key: str, arrays: Arrays, provenance: Provenance | None = None) -> None:
        """Store `arrays`. An entry without `provenance` is deleted by every call of `purge_entries`."""
        header = json.dumps((provenance or Provenance())._asdict()).encode() + b"\n"
        payload = safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
        # A concurrent purge may delete the temporary file, which only costs a cache miss.
        with suppress(FileNotFoundError), write_file_atomically(self.directory / key) as temporary_path:
            temporary_path.touch(mode=0o600)
            temporary_path.write_bytes(header + _compute_checksum(key, header, payload) + payload)

    def purge_entries(self, is_affected: Callable[[Provenance], bool]) -> int:
        """Delete each entry whose provenance is empty, unreadable or matched by `is_affected`, and return the count."""
        deleted_count = 0
        for entry_path in self.list_entries():
            provenance = _read_provenance(entry_path)
            if not provenance.audio_digests or is_affected(provenance):
                entry_path.unlink(missing_ok=True)
                deleted_count += 1
        sync_path(self.directory)
        return deleted_count

    def list_entries(self) -> Iterator[Path]:
        """Return an iterator over the paths of all entries."""
        return self.directory.iterdir()

    def clear(self) -> None:
        """Delete all entries."""
        for entry_path in self.list_entries():
            entry_path.unlink(missing_ok=True)


def _read_provenance(entry_path: Path) -> Provenance:
    try:
        with entry_path.open("rb") as file:
            header = json.loads(file.readline(_MAX_HEADER_BYTES))
        return Provenance(*(tuple(header[name]) for name in Provenance._fields))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return Provenance()


def _compute_checksum(key: str, header: bytes, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + header + payload).digest()
