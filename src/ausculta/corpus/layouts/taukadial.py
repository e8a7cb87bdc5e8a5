"""TAUKADIAL 2024: three picture descriptions per speaker, at one visit."""

import re

from ausculta.corpus.layouts.builder import FileIndex, ManifestBuilder


def read_taukadial_layout(file_index: FileIndex) -> ManifestBuilder | None:
    """Return the rows of a TAUKADIAL 2024 directory, or None for another layout."""
    matches = file_index.match_audio_stems(r"tauka?dial-(\d+)-(\d)")
    if not matches:
        return None
    builder = ManifestBuilder("TAUKADIAL 2024", file_index)
    for path, match in matches.items():
        split_names = re.findall(
            r"\b(?:train|test)\b", "/".join(file_index.list_directory_names(path)).replace("_", " ")
        )
        split = split_names[-1] if split_names else "train"
        builder.add(path, speaker=match[1], task=match[2], split=split)
    builder.join_tables(file_index.find_tables(r"ground.?truth|meta"), ["tkdname"])
    # The corpus's tables do not state which of its two languages a recording is in.
    for cells in builder.rows.values():
        cells.setdefault("language", "English|Mandarin")
    builder.add_missing_value_note("label", "groundtruth.csv", split="train")
    builder.add_missing_value_note(
        "label", "the test's groundtruth table, which is distributed separately", split="test"
    )
    builder.add_missing_value_note("mmse", "the groundtruth tables")
    return builder
