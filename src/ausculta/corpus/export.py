"""Writes the manifest of any corpus as an editable CSV file."""

import os
from pathlib import Path

import pandas as pd

from ausculta.core.errors import InputError
from ausculta.corpus.annotate import is_transcript_path
from ausculta.corpus.listing import Manifest
from ausculta.corpus.paths import resolve_path
from ausculta.corpus.table import is_number
from ausculta.runtime.atomic_io import prepare_output_directory
from ausculta.runtime.tables import write_table

_LEADING_COLUMNS = ("path", "label", "speaker")


def write_manifest(manifest: Manifest, output_path: Path) -> None:
    """Write `manifest` as CSV, with paths relative to the directory of `output_path`.

    Raises:
        InputError: If `output_path` exists or does not end in .csv, or the audio was passed as arrays.
    """
    if output_path.suffix.lower() != ".csv":
        raise InputError(f"{output_path}: the manifest's name must end in .csv.")
    if manifest.array_paths:
        raise InputError("A manifest requires file paths, but the audio was passed as arrays.")
    if output_path.exists():
        raise InputError(f"{output_path} already exists and is not overwritten. Remove it or choose another path.")
    prepare_output_directory(output_path.parent)
    rows = [
        {
            column: _format_exported_cell(column, cell, manifest, output_path.parent)
            for column, cell in row.cells.items()
        }
        for row in manifest.table.rows
    ]
    write_table(
        pd.DataFrame(rows, columns=list(dict.fromkeys([*_LEADING_COLUMNS, *manifest.table.columns]))), output_path
    )


def _format_exported_cell(column: str, cell: str, manifest: Manifest, output_directory: Path) -> str:
    is_transcript_file = (
        column in ("text", "transcript")
        and is_transcript_path(cell)
        and os.path.isfile(resolve_path(manifest.base_directory, cell))
    )
    if column in ("path", "turns", "regions") or is_transcript_file:
        path = resolve_path(manifest.base_directory, cell)
        path = path.parent.resolve() / path.name
        if path.drive != output_directory.resolve().drive:
            return path.as_posix()
        return Path(os.path.relpath(path, output_directory.resolve())).as_posix()
    return cell.replace(",", ".") if manifest.table.has_decimal_comma and is_number(cell) else cell
