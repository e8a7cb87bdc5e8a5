"""ADReSS 2020."""

from ausculta.corpus.layouts.builder import SEX_CODE_COLUMN, FileIndex, ManifestBuilder

_FULL_AUDIO_DIRECTORY = "full_wave_enhanced_audio"
_LABEL_SPELLINGS = {"0": "cc", "control": "cc", "1": "cd", "probablead": "cd"}


def read_adress_layout(file_index: FileIndex) -> ManifestBuilder | None:
    """Return the rows of an ADReSS 2020 directory, or None for another layout."""
    directories_by_path = {
        path: file_index.list_directory_names(path) for path in file_index.match_audio_stems(r"s\d{3}")
    }
    directories_by_path = {
        path: directory_names
        for path, directory_names in directories_by_path.items()
        if not any("chunks" in name for name in directory_names)
    }
    if not any(
        _FULL_AUDIO_DIRECTORY in directory_names or directory_names[-1] in ("cc", "cd")
        for directory_names in directories_by_path.values()
    ):
        return None
    builder = ManifestBuilder("ADReSS 2020", file_index)
    for path, directory_names in directories_by_path.items():
        label = directory_names[-1] if directory_names[-1] in ("cc", "cd") else None
        is_test = "test" in directory_names[-2:] or label is None
        builder.add(path, label=label, speaker=path.stem, split="test" if is_test else "train")
    builder.join_tables(file_index.find_tables(r"meta.?data|labels|ground.?truth"), ["id"], spellings=_LABEL_SPELLINGS)
    builder.attach_files(file_index.find_by_suffix(".cha"), "transcript", "turns")
    _read_sex_from_transcripts(builder)
    builder.add_missing_value_note(
        "label", "a meta_data file with a Label column, which is distributed separately", split="test"
    )
    builder.add_missing_value_note("mmse", "the meta_data files")
    builder.add_missing_value_note("turns", "transcription/")
    return builder


def _read_sex_from_transcripts(builder: ManifestBuilder) -> None:
    """Fill `sex` from the `@ID` line where a table has only a numeric code, so that the coding can be inferred."""
    for cells, demographics in builder.read_demographics(
        cells for cells in builder.rows.values() if SEX_CODE_COLUMN in cells
    ):
        if sex := demographics.get("sex"):
            cells.setdefault("sex", sex)
