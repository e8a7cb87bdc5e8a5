"""Kaldi data directories. Each row is a whole recording, with its turns in `segments`."""

import os
from collections import defaultdict
from pathlib import Path

from more_itertools import map_reduce

from ausculta.core.errors import InputError, raise_if_errors
from ausculta.corpus.formats import read_annotations
from ausculta.corpus.layouts.builder import FileIndex, ManifestBuilder
from ausculta.corpus.paths import resolve_path
from ausculta.corpus.text import read_keyed_lines

_KALDI_FILE_NAMES = ("wav.scp", "utt2spk", "text", "segments", "spk2gender", "utt2label")


def read_kaldi_layout(file_index: FileIndex) -> ManifestBuilder | None:
    """Return the rows of each Kaldi data directory, or None if there is no `wav.scp`.

    Raises:
        InputError: If a file is malformed, or `wav.scp` has a shell command or a duplicate path.
    """
    directories = [path.parent for path in file_index.other_paths if path.name == "wav.scp"]
    # Skip nested data directories: Kaldi creates them as per-job splits of their parent.
    directories = [directory for directory in directories if set(directory.parents).isdisjoint(directories)]
    if not directories:
        return None
    builder = ManifestBuilder("Kaldi", file_index)
    for directory in directories:
        _add_data_directory(builder, directory, split=directory.name if len(directories) > 1 else "")
    builder.add_missing_value_note("speaker", "utt2spk, for recordings that have one speaker")
    return builder


def _add_data_directory(builder: ManifestBuilder, directory: Path, split: str) -> None:
    existing_paths = [directory / name for name in _KALDI_FILE_NAMES if (directory / name).is_file()]
    builder.table_paths += existing_paths
    entries_by_file = defaultdict(dict, {path.name: read_keyed_lines(path) for path in existing_paths})
    raise_if_errors(
        f"{directory / 'wav.scp'} has shell commands, which are never run. Convert these recordings to files",
        [name for name, entry in entries_by_file["wav.scp"].items() if "|" in entry],
    )
    utterances = _group_utterances(directory, entries_by_file["segments"]) or {
        name: [name] for name in entries_by_file["wav.scp"]
    }
    for name, entry in entries_by_file["wav.scp"].items():
        utterance_ids = utterances.get(name, [])
        speaker = _get_unique_value(entries_by_file["utt2spk"], utterance_ids)
        audio_path = _resolve_audio_path(directory, entry)
        if audio_path in builder.rows:
            raise InputError(f"{directory / 'wav.scp'}: {entry} is listed more than once; keep one entry")
        cells = {
            "path": entry
            if audio_path == builder.file_index.root / entry
            else Path(os.path.relpath(audio_path, builder.file_index.root)).as_posix(),
            "id": name,
            "speaker": speaker,
            "label": _get_unique_value(entries_by_file["utt2label"], utterance_ids),
            "sex": entries_by_file["spk2gender"].get(speaker, ""),
            "split": split,
            "text": " ".join(filter(None, map(entries_by_file["text"].get, utterance_ids))),
            "turns": builder.file_index.get_relative_path(directory / "segments")
            if entries_by_file["segments"] and utterance_ids
            else "",
        }
        builder.rows[audio_path] = {column: cell for column, cell in cells.items() if cell}


def _group_utterances(directory: Path, segments: dict[str, str]) -> dict[str, list[str]]:
    """Return the utterance ids of each recording, sorted by start time."""
    if not segments:
        return {}
    read_annotations(directory / "segments")  # Raises for malformed lines.
    timed_utterances = sorted(
        (float(value.split()[1].replace(",", ".")), value.split()[0], utterance_id)
        for utterance_id, value in segments.items()
    )
    return map_reduce(timed_utterances, lambda entry: entry[1], lambda entry: entry[2])


def _get_unique_value(values: dict[str, str], utterances: list[str]) -> str:
    distinct_values = {values[utterance] for utterance in utterances if utterance in values}
    return distinct_values.pop() if len(distinct_values) == 1 else ""


def _resolve_audio_path(directory: Path, entry: str) -> Path:
    """Resolve a `wav.scp` entry, which is relative to the recipe directory, up to two levels above `directory`."""
    candidates = [resolve_path(directory / ancestor, entry) for ancestor in ("", "..", "../..")]
    return next((Path(os.path.normpath(path)) for path in candidates if os.path.isfile(path)), candidates[0])
