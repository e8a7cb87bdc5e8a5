"""PROCESS 2025: a picture description and two fluency tasks per speaker."""

from ausculta.corpus.layouts.builder import FileIndex, ManifestBuilder


def read_process_layout(file_index: FileIndex) -> ManifestBuilder | None:
    """Return the rows of a PROCESS 2025 directory, or None for another layout."""
    matches = file_index.match_audio_stems(r"(process-(rec|test)-\d+)_+(ctd|pft|sft)")
    if not matches:
        return None
    builder = ManifestBuilder("PROCESS 2025", file_index)
    for path, match in matches.items():
        builder.add(path, speaker=match[1].capitalize(), task=match[3].upper())
    spellings = {"train": "train", "dev": "test"}
    builder.join_tables(
        file_index.find_tables("dem.?info"), ["record-id"], spellings=spellings, key=lambda path: matches[path][1]
    )
    if any(cells.get("split") == "test" for cells in builder.rows.values()):
        builder.notes.append("The corpus's dev set is the test split.")
    for path, cells in builder.rows.items():
        cells.setdefault("split", "train" if matches[path][2] == "rec" else "test")
    builder.attach_files(file_index.find_by_suffix(".txt"), "transcript")
    builder.add_missing_value_note("label", "dem-info.csv")
    builder.add_missing_value_note("mmse", "dem-info.csv")
    return builder
