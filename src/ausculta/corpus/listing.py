"""The in-memory manifest to which every type of corpus input is converted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ausculta.corpus.table import Table
from ausculta.runtime.temporary_directory import PrivateTemporaryDirectory


@dataclass(frozen=True)
class Manifest:
    """A table with one row per recording, the name of its layout, and notes on how it was read."""

    layout: str
    base_directory: Path
    """The directory that the paths in `table` are relative to."""
    table: Table
    table_paths: tuple[Path, ...] = ()
    """The table files that the manifest was read from."""
    notes: tuple[str, ...] = ()
    array_paths: Mapping[str, Path] = field(default_factory=dict)
    """For audio passed as arrays, the file in `temporary_directory` for each `path` cell."""
    temporary_directory: PrivateTemporaryDirectory | None = None
