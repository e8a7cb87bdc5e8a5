"""ADReSSo 2021, the diagnosis task."""

from collections.abc import Sequence
from pathlib import Path

from ausculta.corpus.layouts import adress_m
from ausculta.corpus.layouts.builder import FileIndex, ManifestBuilder
from ausculta.corpus.markers import is_missing_number
from ausculta.corpus.table import Row
from ausculta.corpus.text import format_truncated_list, normalise_name

_LABEL_SPELLINGS = {"ad": "ad", "probablead": "ad", "1": "ad", "cn": "cn", "control": "cn", "hc": "cn", "0": "cn"}


def read_adresso_layout(file_index: FileIndex) -> ManifestBuilder | None:
    """Return the rows of an ADReSSo 2021 directory, or None for another layout."""
    matches = file_index.match_audio_stems(r"adrs(o|dt)\d+")
    if not matches or adress_m.is_adress_m_layout(file_index):  # ADReSS-M reuses these file names.
        return None
    builder = ManifestBuilder("ADReSSo 2021", file_index)
    for path, match in matches.items():
        directory_name = file_index.list_directory_names(path)[-1]
        label = directory_name if directory_name in ("ad", "cn") and match[1] == "o" else None
        builder.add(path, label=label, speaker=match[0], split="train" if match[1] == "o" else "test")
    # task3 is the progression task, about other recordings.
    table_paths = [
        path
        for path in file_index.find_tables(r"mmse|task[12]|ground.?truth|labels")
        if "task3" not in path.name.lower()
    ]
    rows = builder.join_tables(
        table_paths, ["adressfname", "id"], spellings=_LABEL_SPELLINGS, expects_audio=lambda row: not _is_test_row(row)
    )
    _assign_speakers(builder, rows)
    builder.attach_files(file_index.find_by_suffix(".csv"), "turns")
    builder.add_missing_value_note("label", "the directories ad/ and cn/", split="train")
    builder.add_missing_value_note("mmse", "adresso-train-mmse-scores.csv", split="train")
    builder.add_missing_value_note(
        "label",
        "task1.csv (ID,Dx), which is distributed separately; test_results_task1.csv is only a form",
        split="test",
    )
    builder.add_missing_value_note("mmse", "task2.csv (ID,MMSE), which is distributed separately", split="test")
    builder.add_missing_value_note("turns", "segmentation/")
    return builder


def _assign_speakers(builder: ManifestBuilder, rows: Sequence[Row]) -> None:
    """Set `speaker` from the `sid` column of dx-mmse.csv."""
    speakers, renamed_test_speakers = {}, set()
    stems = {path.stem.lower() for path in builder.rows}
    for row in rows:
        if is_missing_number(row.cells.get("sid", "")):
            continue
        # Each source dataset numbers its participants independently.
        speaker = "-".join(row.cells[column] for column in ("dataset", "sid") if column in row.cells)
        stem = Path(normalise_name(row.cells.get("adressfname") or row.cells.get("id", ""))).stem
        if stem in stems:
            speakers[stem] = speaker
        elif _is_test_row(row):
            renamed_test_speakers.add(speaker)
    for path, cells in builder.rows.items():
        cells["speaker"] = speakers.get(path.stem.lower(), cells["speaker"])
    if not speakers:
        builder.notes.append(
            "Each recording counts as one speaker, although a few participants have two. "
            "Add the corpus's dx-mmse.csv, whose `sid` column identifies them."
        )
    if overlapping_stems := [stem for stem, speaker in speakers.items() if speaker in renamed_test_speakers]:
        builder.notes.append(
            f"The speakers of {len(overlapping_stems)} training recording(s) are also in the official test split, "
            f"according to `sid`: {format_truncated_list(overlapping_stems, len(overlapping_stems))}. "
            "Exclude these recordings for a speaker-independent test."
        )


def _is_test_row(row: Row) -> bool:
    """dx-mmse.csv lists the test recordings under their names from before they were renamed to adrsdtN."""
    return normalise_name(row.cells.get("test", "")) == "true"
