"""Audio without a table: unlabelled, or in one subdirectory per label, optionally under train/ and test/."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from more_itertools import map_reduce

from ausculta.corpus.formats import ANNOTATION_SUFFIXES
from ausculta.corpus.layouts.builder import FileIndex, ManifestBuilder
from ausculta.corpus.synonyms import SPLIT_SPELLINGS
from ausculta.corpus.table import TABLE_SUFFIXES
from ausculta.corpus.text import format_truncated_list

LABELLED_LAYOUT = "labelled folders"

_SYSTEM_FILES = ("thumbs.db", "desktop.ini")
_MAX_LISTED_FILE_COUNT = 20


def read_directory_layout(file_index: FileIndex) -> ManifestBuilder:
    """Return one row per audio file, with the label and the split inferred from its directory names."""
    directory_names = {path: path.relative_to(file_index.root).parts[:-1] for path in file_index.audio_paths}
    # `dev` or `valid` is a split only if `train` exists; otherwise it can be a label or a parent directory.
    has_train = any(
        SPLIT_SPELLINGS.get(name.lower()) == "train" for names in directory_names.values() for name in names
    )
    split_names = SPLIT_SPELLINGS if has_train else {"test": "test"}
    splits = {path: _get_split(names, split_names) for path, names in directory_names.items()}
    directory_names = {
        path: tuple(name for name in names if name.lower() not in split_names)
        for path, names in directory_names.items()
    }
    # Directories common to all files, such as the root of an extracted archive, are not labels.
    common_depth = len(
        list(takewhile(lambda level: len(set(level)) == 1, zip(*filter(None, directory_names.values()), strict=False)))
    )
    if 0 < common_depth == max(map(len, directory_names.values())):
        common_depth -= 1
    labels = {path: next(iter(names[common_depth:]), None) for path, names in directory_names.items()}
    builder = ManifestBuilder(LABELLED_LAYOUT if any(labels.values()) else "plain folder", file_index)
    for path in file_index.audio_paths:
        builder.add(path, label=labels[path], split=splits[path])
    if table_paths := [file_index.get_relative_path(path) for path in file_index.find_by_suffix(*TABLE_SUFFIXES)]:
        builder.notes.append(
            f"Not read: {format_truncated_list(table_paths, 3)}. "
            "To use a manifest, pass its path or name it manifest.csv."
        )
    builder.notes += describe_skipped_files(file_index)
    return builder


def describe_skipped_files(file_index: FileIndex) -> list[str]:
    """Return one note per file extension that is not audio, a table or an annotation, with the names of its files."""
    other_paths = [path for path in file_index.other_paths if path.name.lower() not in _SYSTEM_FILES]
    paths_by_suffix = map_reduce(other_paths, lambda path: path.suffix.lower(), file_index.get_relative_path)
    return [
        f"Skipped {len(paths)} file(s) whose extension ({suffix or 'none'}) is not a supported audio format: "
        f"{format_truncated_list(paths, _MAX_LISTED_FILE_COUNT)}."
        for suffix, paths in sorted(paths_by_suffix.items())
        if suffix not in (*TABLE_SUFFIXES, *ANNOTATION_SUFFIXES)
    ]


def _get_split(directory_names: Sequence[str], split_names: Mapping[str, str]) -> str | None:
    splits = [split_names[name.lower()] for name in directory_names if name.lower() in split_names]
    return next((split for split in splits if split in ("train", "test")), splits[0] if splits else None)
