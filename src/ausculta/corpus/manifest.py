"""Converts a user's manifest, from a file or a DataFrame, to the canonical columns."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from ausculta.core.errors import InputError, raise_if_errors
from ausculta.corpus.annotate import is_transcript_path
from ausculta.corpus.listing import Manifest
from ausculta.corpus.markers import is_missing_number
from ausculta.corpus.paths import strip_path_quotes
from ausculta.corpus.synonyms import get_canonical_column, resolve_synonyms
from ausculta.corpus.table import Row, Table, find_table
from ausculta.corpus.text import is_possible_speech, normalise_name

_PATH_COLUMNS = ("path", "turns", "regions")
_TRANSCRIPT_COLUMNS = ("text", "transcript")
_PRINTED_COLUMNS = ("label", "speaker", "split")


def read_manifest(path: Path) -> Manifest:
    """Read the CSV, TSV or xlsx manifest at `path`. See `normalise_manifest`."""
    table = find_table(path, ["path"]) or find_table(path, ["path"], rename=get_canonical_column)
    if table is None:
        raise InputError(f"{path}: has no header row with the column `path`")
    return normalise_manifest(Manifest("manifest", path.parent, table, (path,)))


def normalise_manifest(manifest: Manifest) -> Manifest:
    """Return `manifest` with header synonyms resolved and without quotation marks around paths.

    Raises:
        InputError: If the header is ambiguous, or a column that messages print contains sentences.
    """
    table, notes = resolve_synonyms(manifest.table)
    _validate_name_columns(table)
    if not manifest.array_paths:
        table = replace(table, rows=tuple(map(_clean_path_cells, table.rows)))
    return replace(manifest, table=table, notes=(*manifest.notes, *notes))


def _clean_path_cells(row: Row) -> Row:
    paths = {
        column: strip_path_quotes(cell)
        for column, cell in row.cells.items()
        if column in _PATH_COLUMNS or (column in _TRANSCRIPT_COLUMNS and is_transcript_path(strip_path_quotes(cell)))
    }
    # A written manifest would otherwise turn a marker such as #N/A into a relative path.
    paths |= {column: "" for column in ("turns", "regions") if is_missing_number(paths.get(column, ""))}
    return Row(row.location, {column: cell for column, cell in (row.cells | paths).items() if cell})


def _validate_name_columns(table: Table) -> None:
    error_messages = []
    for column in _PRINTED_COLUMNS:
        counts = Counter(normalise_name(row.cells[column]) for row in table.rows if column in row.cells)
        # A long category name repeats in a column that has few distinct values; a transcript does not.
        is_categorical = 2 * len(counts) <= counts.total()
        error_messages += [
            f"{row.location}: `{column}`"
            for row in table.rows
            if is_possible_speech(cell := row.cells.get(column, ""))
            and not (is_categorical and counts[normalise_name(cell)] > 1)
        ]
    raise_if_errors(
        "These cells contain a sentence where a short name is expected. Check that the cells are aligned with the "
        "header; if they are, shorten the value or join its words with underscores",
        error_messages,
    )
