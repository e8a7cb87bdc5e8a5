"""Detects the type and layout of the `data` argument, and converts it to a manifest."""

import os
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from ausculta.audio.decode import is_audio_file
from ausculta.core.errors import InputError
from ausculta.core.registry import Registry
from ausculta.corpus.dataframe import convert_dataframe_to_manifest
from ausculta.corpus.directory_walk import list_files_recursively
from ausculta.corpus.layouts import directories, kaldi
from ausculta.corpus.layouts.builder import FileIndex, ManifestBuilder
from ausculta.corpus.listing import Manifest
from ausculta.corpus.manifest import normalise_manifest, read_manifest
from ausculta.corpus.paths import clear_directory_index
from ausculta.corpus.table import TABLE_SUFFIXES, Row, Table
from ausculta.corpus.text import format_truncated_list

LayoutReader = Callable[[FileIndex], ManifestBuilder | None]
"""Lists the recordings of a directory in one corpus layout, or returns None if the directory has another layout."""

LAYOUTS: Registry[LayoutReader] = Registry(
    "layouts",
    "ausculta.corpus.layouts",
    {name: f"{name}:read_{name}_layout" for name in ("adresso", "adress", "adress_m", "taukadial", "process", "pitt")},
)

_MANIFEST_NAMES = tuple(f"manifest{suffix}" for suffix in TABLE_SUFFIXES)
_ARCHIVE_SUFFIXES = (".zip", ".tgz", ".gz", ".tar", ".7z", ".rar")


def discover_manifest(data: str | Path | pd.DataFrame) -> Manifest:
    """Return the manifest of `data` without decoding any audio.

    Args:
        data: A DataFrame, or the path of a manifest, a corpus directory or an audio file.

    Raises:
        InputError: If `data` does not exist, has an unsupported format, or contains no corpus or several.
    """
    clear_directory_index()
    if isinstance(data, pd.DataFrame):
        return normalise_manifest(convert_dataframe_to_manifest(data))
    path = Path(os.path.expanduser(data))
    if os.path.isdir(path):
        return _discover_directory_manifest(path)
    if not os.path.isfile(path):
        raise InputError(f"{path}: no such file or directory.")
    suffix = path.suffix.lower()
    if suffix in _ARCHIVE_SUFFIXES:
        raise InputError(f"{path} is an archive. Extract it and pass the directory.")
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: the workbook format {suffix} is not supported. Save it as xlsx or CSV.")
    if path.name == "wav.scp":
        return _discover_directory_manifest(path.parent)
    if is_audio_file(path):
        return Manifest("one audio file", path.parent, Table(("path",), (Row(str(path), {"path": path.name}),)))
    return read_manifest(path)


def scan_directory(root: Path) -> FileIndex:
    """Return the audio files and the other files under `root`."""
    paths = list_files_recursively(root)
    audio_paths = {path for path in paths if is_audio_file(path)}
    return FileIndex(root, sorted(audio_paths), [path for path in paths if path not in audio_paths])


def _discover_directory_manifest(root: Path) -> Manifest:
    if os.path.isfile(root / _MANIFEST_NAMES[0]):
        return read_manifest(root / _MANIFEST_NAMES[0])
    file_index = scan_directory(root)
    # An extracted archive can add a directory level. A manifest applies only if all audio is under its directory.
    manifest_paths = [
        path
        for path in file_index.other_paths
        if path.name.lower() in _MANIFEST_NAMES
        and all(audio_path.is_relative_to(path.parent) for audio_path in file_index.audio_paths)
    ]
    if len(manifest_paths) > 1:
        raise InputError(
            f"{root} contains several manifests: "
            f"{format_truncated_list(map(file_index.get_relative_path, manifest_paths))}. Pass the path of one."
        )
    if manifest_paths:
        return read_manifest(manifest_paths[0])
    if builder := kaldi.read_kaldi_layout(file_index):
        return builder.build()
    if not file_index.audio_paths:
        archive_hint = " Extract its archives first." if file_index.find_by_suffix(*_ARCHIVE_SUFFIXES) else ""
        skipped_file_notes = "".join(f" {note}" for note in directories.describe_skipped_files(file_index))
        raise InputError(f"{root} contains no manifest.csv and no audio files.{archive_hint}{skipped_file_notes}")
    builders = [builder for read_layout in LAYOUTS.values() if (builder := read_layout(file_index))] or [
        directories.read_directory_layout(file_index)
    ]
    if len(builders) > 1:
        raise InputError(
            f"{root} contains several corpora: {format_truncated_list(builder.layout for builder in builders)}. "
            "Pass the directory of one."
        )
    return builders[0].build()
