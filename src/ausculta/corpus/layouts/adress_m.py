"""ADReSS-M 2023: English for training, Greek for the test."""

import re
from pathlib import Path

from ausculta.corpus.layouts.builder import FileIndex, ManifestBuilder
from ausculta.corpus.text import format_truncated_list

_LABEL_SPELLINGS = {"control": "Control", "probablead": "ProbableAD"}


def is_adress_m_layout(file_index: FileIndex) -> bool:
    """Return whether `file_index` has the training table or a Greek subset of ADReSS-M."""
    return bool(file_index.find_tables("^training.ground.?truth")) or any(
        _get_greek_subset(file_index, path) for path in file_index.audio_paths
    )


def read_adress_m_layout(file_index: FileIndex) -> ManifestBuilder | None:
    """Return the rows of an ADReSS-M 2023 directory, or None for another layout."""
    if not is_adress_m_layout(file_index):
        return None
    spanish_paths = {
        path for path in [*file_index.audio_paths, *file_index.other_paths] if _is_spanish_sample(file_index, path)
    }
    builder = ManifestBuilder(
        "ADReSS-M 2023",
        FileIndex(
            file_index.root,
            [path for path in file_index.audio_paths if path not in spanish_paths],
            file_index.other_paths,
        ),
    )
    for path in builder.file_index.audio_paths:
        subset = _get_greek_subset(file_index, path)
        is_greek = subset is not None or path.stem.lower().startswith("madrs")
        is_test = subset == "test" or (subset is None and file_index.list_directory_names(path)[-1] == "test")
        language = "Greek" if is_greek else "English"
        builder.add(path, speaker=path.stem, split="test" if is_test else "train", language=language)
    table_paths = [path for path in file_index.find_tables("ground.?truth") if path not in spanish_paths]
    builder.join_tables(table_paths, ["adressfname", "addressfname", "id"], spellings=_LABEL_SPELLINGS)
    if any(_get_greek_subset(file_index, path) == "sample" for path in file_index.audio_paths):
        builder.notes.append("The Greek recordings in sample-gr/ are in the train split.")
    if excluded_paths := [
        file_index.get_relative_path(path) for path in file_index.audio_paths if path in spanish_paths
    ]:
        builder.notes.append(
            f"Excluded {len(excluded_paths)} obsolete Spanish sample recording(s): "
            f"{format_truncated_list(excluded_paths, 3)}."
        )
    builder.add_missing_value_note("label", "the groundtruth tables", split="train")
    builder.add_missing_value_note(
        "label", "the test's groundtruth table, which is distributed separately", split="test"
    )
    builder.add_missing_value_note("mmse", "the groundtruth tables")
    return builder


def _get_greek_subset(file_index: FileIndex, path: Path) -> str | None:
    """Return `sample` or `test` for a file under a directory such as sample-gr/ or ADReSS-M-test-gr/."""
    matches = (
        re.search(r"(?:^|[-_])(sample|test)[-_]gr$", name) for name in reversed(file_index.list_directory_names(path))
    )
    return next((match[1] for match in matches if match), None)


def _is_spanish_sample(file_index: FileIndex, path: Path) -> bool:
    """Return whether `path` is from the Spanish sample, which the training archive retains from a challenge draft."""
    if _get_greek_subset(file_index, path):
        return False
    is_in_sample_directory = path.parent != file_index.root and path.parent.name.lower() == "sample"
    return is_in_sample_directory or path.name.lower().startswith(("madrs-smpl", "sample-groundtruth"))
