"""DementiaBank's Pitt corpus."""

from pathlib import Path

from ausculta.corpus.layouts.builder import FileIndex, ManifestBuilder

_GROUPS = ("control", "dementia")
_TASKS = ("cookie", "fluency", "recall", "sentence")
_MAX_MMSE = 30


def read_pitt_layout(file_index: FileIndex) -> ManifestBuilder | None:
    """Return the rows of one task of a Pitt directory, or None for another layout."""
    matches = {
        path: match
        for path, match in file_index.match_audio_stems(r"(\d{3})-(\d)").items()
        if _find_ancestor_name(file_index, path, _GROUPS)
    }
    tasks = {_find_ancestor_name(file_index, path, _TASKS) for path in matches}
    if not matches or (tasks == {None} and not file_index.find_by_suffix(".cha")):
        return None
    builder = ManifestBuilder("Pitt", file_index)
    task = next(task for task in (*_TASKS, None) if task in tasks)
    if len(tasks) > 1:
        builder.notes.append(f"Only the {task} task is used: mixing tasks would confound the task with the label.")
    for path, match in matches.items():
        if _find_ancestor_name(file_index, path, _TASKS) == task:
            builder.add(
                path,
                speaker=match[1],
                visit=match[2],
                folder=str(_find_ancestor_name(file_index, path, _GROUPS)).title(),
            )
    transcript_paths = [
        path
        for path in file_index.find_by_suffix(".cha")
        if _find_ancestor_name(file_index, path, _TASKS) in (task, None)
    ]
    builder.attach_files(transcript_paths, "transcript", "turns")
    _fill_from_transcripts(builder)
    has_diagnoses = any("label" in cells for cells in builder.rows.values())
    for cells in builder.rows.values():
        if not has_diagnoses or cells["folder"] == "Control":
            cells.setdefault("label", cells["folder"])
    if not has_diagnoses:
        builder.notes.append("The labels are the directory names; Dementia/ also contains MCI and vascular cases.")
    builder.add_missing_value_note("label", "the group field of the transcript's @ID line")
    builder.add_missing_value_note("mmse", "the education field of the transcript's @ID line")
    builder.add_missing_value_note("turns", "the .cha transcripts")
    return builder


def _find_ancestor_name(file_index: FileIndex, path: Path, names: tuple[str, ...]) -> str | None:
    return next(
        (
            directory_name
            for directory_name in reversed(file_index.list_directory_names(path))
            if directory_name in names
        ),
        None,
    )


def _fill_from_transcripts(builder: ManifestBuilder) -> None:
    for cells, demographics in builder.read_demographics(builder.rows.values()):
        cells |= {name: demographics[name] for name in ("age", "sex") if name in demographics}
        if "group" in demographics:
            cells["label"] = demographics["group"]
        mmse = demographics.get("education", "")  # Pitt stores the MMSE in this field.
        if mmse.isdecimal() and int(mmse) <= _MAX_MMSE:
            cells["mmse"] = mmse
