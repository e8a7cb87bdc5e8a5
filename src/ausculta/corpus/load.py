"""Loads a corpus and validates its files."""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ausculta.audio.decode import AUDIO_SUFFIXES, AudioInfo, inspect_audio
from ausculta.core.errors import InputError, raise_if_errors
from ausculta.corpus.annotate import Annotator
from ausculta.corpus.columns import describe_mixed_columns, normalise_table, select_analysis_columns
from ausculta.corpus.discover import discover_manifest
from ausculta.corpus.duplicates import find_duplicate_groups, format_recording_sources, unify_duplicate_digests
from ausculta.corpus.listing import Manifest
from ausculta.corpus.missing import remove_missing_values
from ausculta.corpus.paths import has_file_extension, resolve_path
from ausculta.corpus.recording import Corpus, Recording
from ausculta.corpus.table import Row, Table
from ausculta.corpus.text import format_truncated_list, is_possible_speech

BLANK_SPLIT = "(blank)"

_READER_THREAD_COUNT = 4  # Enough threads to saturate a network drive.
_READ_AHEAD_BYTES = 32_000_000

# Concurrent demultiplexing contends for the GIL at every packet, and takes twice as long as a single thread.
_inspection_lock = threading.Lock()


def load_corpus(
    data: str | Path | pd.DataFrame | Corpus,
    *,
    score: str | None = None,
    covariates: Sequence[str] = (),
    one_per_person: bool = False,
    participant: str | None = None,
) -> Corpus:
    """Load `data` and validate every file that it references.

    Args:
        data: The path of a manifest, an audio file or a directory (a known corpus layout, one subdirectory per label,
            or unlabelled audio); a DataFrame with paths relative to the working directory, or with arrays in
            `audio`; or a loaded corpus.
        score: The severity score column; `mmse` by default.
        covariates: Columns for the shortcut checks, in addition to site, device, age, sex and education.
        one_per_person: Treat each recording that has no `speaker` as a distinct speaker.
        participant: The participant's name in the speaker segmentation files, if it cannot be inferred.

    Returns:
        The corpus, in an order that is independent of the order of the manifest rows.

    Raises:
        InputError: If `data` is invalid. One error lists all missing or unreadable files.

    >>> corpus = load_corpus("manifest.csv", score="severity")
    >>> len(corpus), corpus.recordings[0].speaker
    (24, 'voice01')
    """
    if not isinstance(data, Corpus):
        data = load_manifest_recordings(
            discover_manifest(data), score=score, covariates=covariates, participant=participant
        )
    elif participant is not None:
        raise InputError("The corpus already has its turns. Pass `participant` when it is first loaded.")
    elif score or covariates:
        data = _select_corpus_columns(data, score or data.score_name, [*data.covariates, *covariates])
    recordings = [
        replace(recording, speaker=recording.info.digest[:16])
        if one_per_person and recording.speaker is None
        else recording
        for recording in data.recordings
    ]
    recordings.sort(
        key=lambda recording: (
            recording.speaker or "",
            recording.info.digest,
            recording.source,
            recording.label or "",
            recording.split,
        )
    )
    return replace(data, recordings=tuple(recordings))


def load_manifest_recordings(
    manifest: Manifest, *, score: str | None = None, covariates: Sequence[str] = (), participant: str | None = None
) -> Corpus:
    """Inspect and annotate every recording of `manifest`. See `load_corpus` for the parameters and errors."""
    if not manifest.table.rows:
        raise InputError("The manifest lists no recordings: it has a header and no rows.")
    table, missing_value_notes = remove_missing_values(manifest.table)
    score_name, covariates = select_analysis_columns(table, score, covariates)
    table = normalise_table(table, score_name, covariates)
    rows = list({frozenset(row.cells.items()): row for row in table.rows}.values())
    rows, paths, error_messages = _resolve_rows(manifest, rows)
    default_split = BLANK_SPLIT if any("split" in row.cells for row in rows) else "train"
    annotator = Annotator(manifest.base_directory, participant)
    recordings = []
    for row, path, info in zip(rows, paths, _inspect_audio_files(paths), strict=True):
        if isinstance(info, InputError):
            error_messages.append(str(info))
            continue
        try:
            recording = replace(
                _create_recording(row, path, info, score_name, default_split),
                temporary_directory=manifest.temporary_directory,
            )
            recordings.append(annotator.annotate_recording(recording))
        except InputError as error:
            error_messages.append(str(error))
    raise_if_errors("These files cannot be used", list(dict.fromkeys(error_messages)))
    annotator.validate_participant()
    recordings = unify_duplicate_digests(sorted(recordings, key=lambda recording: recording.source))
    notes = [
        *manifest.notes,
        *missing_value_notes,
        *annotator.format_notes(),
        *describe_mixed_columns(table, covariates),
    ]
    if duplicate_row_count := len(table.rows) - len(rows):
        notes.append(f"Excluded {duplicate_row_count} duplicate row(s).")
    if partly_decoded_sources := [recording.source for recording in recordings if recording.info.skipped_track_count]:
        notes.append(
            f"{len(partly_decoded_sources)} recording(s) have an audio track that FFmpeg cannot decode, such as "
            "Apple's spatial audio, so only their other tracks are used: "
            f"{format_truncated_list(partly_decoded_sources)}."
        )
    notes += [
        f"These files contain the same recording: {format_recording_sources(group)}."
        for group in find_duplicate_groups(recordings)
    ]
    input_paths = (*manifest.table_paths, *sorted({*paths, *annotator.annotation_paths}))
    return Corpus(tuple(recordings), manifest.layout, score_name, covariates, input_paths, tuple(notes))


def _resolve_rows(manifest: Manifest, rows: Sequence[Row]) -> tuple[list[Row], list[Path], list[str]]:
    """Return the rows whose path cells can be resolved, their audio paths, and an error for each other row."""
    resolved_rows, paths, error_messages = [], [], []
    for row in rows:
        try:
            if "path" not in row.cells:
                raise InputError("has no `path`")
            path = manifest.array_paths.get(row.cells["path"]) or _resolve_cell(manifest, row, "path")
            for column in ("turns", "regions"):
                if column in row.cells:
                    _resolve_cell(manifest, row, column)
        except InputError as error:
            error_messages.append(f"{row.location}: {error}")
        else:
            resolved_rows.append(row)
            paths.append(path)
    return resolved_rows, paths, error_messages


def _resolve_cell(manifest: Manifest, row: Row, column: str) -> Path:
    cell = row.cells[column]
    path = resolve_path(manifest.base_directory, cell)
    # Later errors quote the path, and in a shifted row this cell can be a transcript.
    # A sentence can end like a file name, for example with a web address.
    is_sentence = column == "path" and is_possible_speech(cell) and path.suffix.lower() not in AUDIO_SUFFIXES
    if (is_sentence or not has_file_extension(cell)) and not os.path.exists(path):
        raise InputError(
            f"`{column}` names no file and has no file extension; check that the cells are aligned with the header"
        )
    return path


def _create_recording(row: Row, path: Path, info: AudioInfo, score_name: str | None, default_split: str) -> Recording:
    cells = row.cells
    return Recording(
        path.absolute(),
        cells["path"],
        info,
        label=cells.get("label"),
        speaker=cells.get("speaker"),
        visit=cells.get("visit"),
        split=cells.get("split", default_split),
        score=_parse_score(row, score_name),
        columns=cells,
    )


def _parse_score(row: Row, score_name: str | None) -> float | None:
    return float(row.cells[score_name]) if score_name in row.cells else None


def _select_corpus_columns(corpus: Corpus, score: str | None, covariates: Sequence[str]) -> Corpus:
    rows = tuple(Row(recording.source, dict(recording.columns)) for recording in corpus)
    table = Table(tuple({column for row in rows for column in row.cells}), rows)
    score_name, covariates = select_analysis_columns(table, score, covariates)
    recordings = tuple(
        replace(recording, score=_parse_score(row, score_name), columns=row.cells)
        for recording, row in zip(corpus, normalise_table(table, score_name, covariates).rows, strict=True)
    )
    return replace(corpus, recordings=recordings, score_name=score_name, covariates=covariates)


def _inspect_audio_files(paths: Sequence[Path]) -> list[AudioInfo | InputError]:
    pool = ThreadPoolExecutor(_READER_THREAD_COUNT)
    try:
        return list(pool.map(_prefetch_and_inspect_audio, paths))
    finally:
        pool.shutdown(cancel_futures=True)


def _prefetch_and_inspect_audio(path: Path) -> AudioInfo | InputError:
    with suppress(OSError):  # `inspect_audio` reports any error.
        if path.is_file():
            with path.open("rb") as file:
                file.read(_READ_AHEAD_BYTES)
    try:
        with _inspection_lock:
            return inspect_audio(path)
    except InputError as error:
        return error
