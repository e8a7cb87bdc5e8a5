"""Builds a manifest from file names and metadata tables, for all corpus layouts."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from more_itertools import map_reduce

from ausculta.core.errors import InputError, map_collecting_errors, raise_if_errors
from ausculta.corpus.columns import normalise_sex
from ausculta.corpus.formats.chat import read_chat_demographics
from ausculta.corpus.listing import Manifest
from ausculta.corpus.markers import is_missing_number
from ausculta.corpus.table import TABLE_SUFFIXES, Row, Table, find_table, is_number
from ausculta.corpus.text import format_truncated_list, is_possible_speech, normalise_name

_CANONICAL_COLUMNS = {
    "dx": "label",
    "class": "label",
    "label": "label",
    "mmse": "mmse",
    "converted-mmse": "mmse",
    "age": "age",
    "gender": "sex",
    "sex": "sex",
    "educ": "education",
    "trainordev": "split",
    "language": "language",
    "lang": "language",
}
SEX_CODE_COLUMN = "sex_code"
"""The temporary column for a numeric `sex`, whose coding no corpus documents."""

_LEADING_COLUMNS = ("path", "label", "speaker", "visit", "split", "mmse")


@dataclass(frozen=True)
class FileIndex:
    """The audio files and the other files under the directory `root`."""

    root: Path
    audio_paths: Sequence[Path]
    other_paths: Sequence[Path]

    def match_audio_stems(self, pattern: str) -> dict[Path, re.Match[str]]:
        """Return the match of each audio file whose lower-case stem fully matches the regular expression `pattern`."""
        return {path: match for path in self.audio_paths if (match := re.fullmatch(pattern, path.stem.lower()))}

    def find_by_suffix(self, *suffixes: str) -> list[Path]:
        """Return the non-audio files that have one of the lower-case `suffixes`."""
        return [path for path in self.other_paths if path.suffix.lower() in suffixes]

    def find_tables(self, pattern: str) -> list[Path]:
        """Return the tables whose lower-case name contains `pattern`. `join_tables` skips any submission forms."""
        return [path for path in self.find_by_suffix(*TABLE_SUFFIXES, ".txt") if re.search(pattern, path.name.lower())]

    def list_directory_names(self, path: Path) -> list[str]:
        """Return the lower-case directory names from `root`, inclusive, to the parent of `path`."""
        return [name.lower() for name in (self.root.resolve().name, *path.relative_to(self.root).parts[:-1])]

    def get_relative_path(self, path: Path) -> str:
        """Return `path` relative to `root`, with forward slashes."""
        return path.relative_to(self.root).as_posix()


@dataclass
class ManifestBuilder:
    """Accumulates the manifest rows (by audio path), source tables and notes of one corpus layout."""

    layout: str
    file_index: FileIndex
    rows: dict[Path, dict[str, str]] = field(default_factory=dict)
    table_paths: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, audio_path: Path, **cells: str | None) -> None:
        """Add a row for `audio_path`, with the non-empty `cells` by column name."""
        self.rows[audio_path] = {"path": self.file_index.get_relative_path(audio_path)} | {
            name: cell for name, cell in cells.items() if cell
        }

    def attach_files(self, paths: Iterable[Path], *columns: str) -> None:
        """Set `columns` of each row to the one of `paths` that has the same stem as its audio file.

        Raises:
            InputError: If several files with that stem differ in content.
        """
        paths_by_stem = map_reduce(paths, lambda path: normalise_name(path.stem))
        for audio_path, cells in self.rows.items():
            matches = paths_by_stem.get(normalise_name(audio_path.stem), [])
            if len({path.read_bytes() for path in matches} if matches[1:] else matches) > 1:
                raise InputError(
                    f"{audio_path} has conflicting annotation files: "
                    f"{format_truncated_list(map(str, matches))}. Keep one."
                )
            cells |= {column: self.file_index.get_relative_path(path) for column in columns for path in matches[:1]}

    def join_tables(
        self,
        table_paths: Iterable[Path],
        id_columns: Sequence[str],
        *,
        spellings: Mapping[str, str] | None = None,
        key: Callable[[Path], str] = lambda audio_path: audio_path.stem.lower(),
        expects_audio: Callable[[Row], bool] = lambda row: True,
    ) -> list[Row]:
        """Merge metadata tables into the manifest rows, and return the rows of the tables.

        Args:
            table_paths: The tables to read. One without an id column or a recognised column is skipped with a note.
            id_columns: Candidate names of the column of recording ids, in order of preference.
            spellings: Canonical `label` and `split` values, by normalised spelling without spaces.
            key: Returns the recording id of an audio path.
            expects_audio: Returns whether a table row without an audio file gets a note.

        Raises:
            InputError: If a table is malformed or conflicts with existing cells.
        """
        rows_by_id = map_reduce(self.rows, key, self.rows.__getitem__)
        conflicts, unmatched_ids = [], set()
        joined_rows: list[Row] = []
        for path in table_paths:
            id_column, table = next(
                ((id_column, table) for id_column in id_columns if (table := find_table(path, [id_column]))), ("", None)
            )
            if table is None or _CANONICAL_COLUMNS.keys().isdisjoint(table.columns):
                is_form = table is not None and "prediction" in table.columns
                reason = "it is a submission form" if is_form else f"it lacks the columns of {self.layout}"
                self.notes.append(f"{self.file_index.get_relative_path(path)} was not read: {reason}.")
                continue
            self.table_paths.append(path)
            joined_rows += table.rows
            for row in table.rows:
                recording_id = Path(normalise_name(row.cells.get(id_column, ""))).stem
                if recording_id and recording_id not in rows_by_id and expects_audio(row):
                    unmatched_ids.add(
                        row.location if " " in recording_id or is_possible_speech(recording_id) else recording_id
                    )
                for cells in rows_by_id.get(recording_id, []):
                    conflicts += _merge_row(cells, row, spellings or {})
        raise_if_errors(f"The files of this {self.layout} directory disagree", conflicts)
        if unmatched_ids:
            self.notes.append(
                f"{len(unmatched_ids)} name(s) in the tables have no audio: {format_truncated_list(unmatched_ids)}."
            )
        return joined_rows

    def read_demographics(self, rows: Iterable[dict[str, str]]) -> list[tuple[dict[str, str], dict[str, str]]]:
        """Pair each of `rows` that has a CHAT transcript with the `@ID` fields of its participant."""
        transcribed_rows = [cells for cells in rows if "transcript" in cells]
        paths = [self.file_index.root / cells["transcript"] for cells in transcribed_rows]
        demographics = map_collecting_errors("These files cannot be used", read_chat_demographics, paths)
        return [(cells, fields.get("PAR", {})) for cells, fields in zip(transcribed_rows, demographics, strict=True)]

    def add_missing_value_note(self, column: str, source: str, *, split: str | None = None) -> None:
        """Add a note on the recordings of `split` (all if None) that lack `column`, which `source` should supply."""
        rows = [cells for cells in self.rows.values() if split in (None, cells.get("split"))]
        if incomplete_names := [Path(cells["path"]).name for cells in rows if column not in cells]:
            count_text = f"{len(incomplete_names)} of {len(rows)} {split + ' ' if split else ''}recordings"
            self.notes.append(
                f"No `{column}` for {count_text} ({format_truncated_list(incomplete_names, 3)}); "
                f"it comes from {source}."
            )

    def build(self) -> Manifest:
        """Return the manifest, with sex codes decoded and one file per recording."""
        notes = [*self.notes, *_decode_sex(list(self.rows.values()))]
        if unused_paths := [
            self.file_index.get_relative_path(path) for path in self.file_index.audio_paths if path not in self.rows
        ]:
            notes.append(
                f"Excluded {len(unused_paths)} audio file(s) that are not part of this layout: "
                f"{format_truncated_list(unused_paths, 3)}."
            )
        unique_paths = self._select_unique_paths()
        if duplicate_paths := [cells["path"] for path, cells in self.rows.items() if path not in unique_paths]:
            notes.append(
                f"Excluded {len(duplicate_paths)} additional version(s) of a recording: "
                f"{format_truncated_list(duplicate_paths, 3)}."
            )
        non_empty_columns = {column for cells in self.rows.values() for column in cells}
        columns = (
            *(column for column in _LEADING_COLUMNS if column in non_empty_columns),
            *sorted(non_empty_columns - set(_LEADING_COLUMNS)),
        )
        rows = tuple(
            Row(f"the entry for {cells['path']}", cells) for path, cells in self.rows.items() if path in unique_paths
        )
        table = Table(columns, rows)
        return Manifest(self.layout, self.file_index.root, table, tuple(self.table_paths), tuple(notes))

    def _select_unique_paths(self) -> set[Path]:
        """Return one path per stem and metadata, preferring WAV or FLAC: a corpus can also contain MP3 copies."""
        preferred_paths: dict[object, Path] = {}
        for path in sorted(self.rows, key=lambda path: (path.suffix.lower() not in (".wav", ".flac"), path)):
            metadata = frozenset((self.rows[path] | {"path": path.stem.lower()}).items())
            preferred_paths.setdefault(metadata if "speaker" in self.rows[path] else path, path)
        return set(preferred_paths.values())


def _merge_row(cells: dict[str, str], row: Row, spellings: Mapping[str, str]) -> list[str]:
    """Merge a table `row` into a recording's `cells`, and return a message for each conflict."""
    conflicts = []
    for header, cell in row.cells.items():
        column, value = _CANONICAL_COLUMNS.get(header), cell.strip("* ")
        if column is None or is_missing_number(value):
            continue
        if is_possible_speech(value):
            conflicts.append(f"{row.location} has a sentence as `{header}`; check that its cells are aligned")
            continue
        if column == "sex" and is_number(value):
            column = SEX_CODE_COLUMN
        if column in ("label", "split"):
            value = spellings.get(normalise_name(value).replace(" ", ""), value)
        elif is_number(value):
            value = value.replace(",", ".")  # No age or score reaches the thousands.
        existing_value = cells.setdefault(column, value)
        normalise = normalise_sex if column == "sex" else _normalise_value
        if normalise(existing_value) != normalise(value):
            conflicts.append(
                f"{row.location} gives {cells['path']} the {column} {value}, but elsewhere it is {existing_value}"
            )
    return conflicts


def _decode_sex(rows: Sequence[dict[str, str]]) -> list[str]:
    """Replace numeric sex codes in `rows`, using the recordings that have both a code and a word. Return notes."""
    coded_rows = [(cells, _normalise_value(cells.pop(SEX_CODE_COLUMN))) for cells in rows if SEX_CODE_COLUMN in cells]
    codes = {code for _, code in coded_rows}
    if not any("sex" in cells for cells in rows):
        for cells, code in coded_rows:
            cells["sex"] = code
        return []
    pairs = {(code, normalise_sex(cells["sex"])) for cells, code in coded_rows if "sex" in cells}
    coding = dict(pairs)
    if not len(pairs) == len(coding) == len(set(coding.values())):
        coding = {}
    remaining_codes, remaining_words = codes - coding.keys(), {"female", "male"} - set(coding.values())
    if len(remaining_codes) == len(remaining_words) == 1:
        coding[remaining_codes.pop()] = remaining_words.pop()
    notes = []
    if coding:
        mapping = format_truncated_list(f"{code} = {word}" for code, word in coding.items())
        notes.append(f"The coding of `sex` was inferred from recordings that have both a code and a word: {mapping}.")
    for cells, code in coded_rows:
        if code in coding:
            cells.setdefault("sex", coding[code])
    if undecoded_count := sum("sex" not in cells for cells, _ in coded_rows):
        notes.append(
            f"`sex` is read as missing for {undecoded_count} recording(s): their numeric coding is ambiguous, and "
            "other recordings use words. Replace the codes in the table with female and male."
        )
    return notes


def _normalise_value(value: str) -> str:
    return re.sub(r"\.0*$", "", normalise_name(value))
