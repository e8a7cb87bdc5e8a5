"""Paths as other systems write them, merged cells, and skipped files."""

import os
import unicodedata

import openpyxl
import pytest

from ausculta.core.errors import InputError
from ausculta.corpus.load import load_corpus
from ausculta.corpus.paths import resolve_path
from ausculta.workflows.check import check_corpus
from tests.corpus.trees import (
    convert_to_seconds,
    create_audio_files,
    format_rttm,
    summarise_recordings,
    write_text_file,
)


def write_workbook(path, rows, merged_ranges=()):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for merged_range in merged_ranges:
        workbook.active.merge_cells(merged_range)
    workbook.save(path)
    return path


@pytest.mark.parametrize(
    "transform",
    [
        lambda path: unicodedata.normalize("NFC", path),
        str.upper,
        lambda path: f'"{path}"',
        lambda path: f"\u201c{path}\u201d",
        lambda path: '\u202a"D:\\Study\\' + path.lower().replace("/", "\\") + '"',
    ],
)
def test_every_path_column_accepts_other_spellings(tmp_path, transform):
    stem = unicodedata.normalize("NFD", "Zürich/Gespräch")
    create_audio_files(tmp_path, f"{stem}.wav")
    write_text_file(tmp_path, f"{stem}.rttm", format_rttm(("PAR", 0.5, 1.5)))
    write_text_file(tmp_path, f"{stem}.txt", "one two")
    cells = [transform(stem + suffix) for suffix in (".wav", ".rttm", ".rttm", ".txt")]
    (recording,) = load_corpus(write_workbook(tmp_path / "m.xlsx", [["path", "turns", "regions", "text"], cells]))
    assert recording.path.samefile(tmp_path / f"{stem}.wav")
    assert (convert_to_seconds(recording.turns), convert_to_seconds(recording.regions)) == ([[0.5, 1.5]], [[0.5, 1.5]])
    assert recording.text == "one two"


def test_an_ambiguous_file_name_is_an_error_unless_one_matches_exactly(tmp_path):
    if len(os.listdir(create_audio_files(tmp_path, "ab.wav", "AB.wav"))) == 1:
        pytest.skip("The file system is case-insensitive.")
    assert resolve_path(tmp_path, "AB.wav").name == "AB.wav"
    with pytest.raises(InputError, match=r"row 2: Ab\.wav: matches several files"):
        load_corpus(write_text_file(tmp_path, "m.csv", "path\nAb.wav"))


def test_a_directory_is_listed_at_most_once_for_all_rows(tmp_path, monkeypatch):
    paths = [write_text_file(tmp_path, f"r{index}.wav", "") for index in range(50)]
    listed_directories, list_directory = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listed_directories.append(path) or list_directory(path))
    assert all(resolve_path(tmp_path, path.name.upper()).samefile(path) for path in paths)
    assert len(listed_directories) <= 1


def test_a_missing_path_stays_missing_in_a_written_manifest(tmp_path):
    manifest = write_text_file(
        create_audio_files(tmp_path / "data", "a.wav"), "m.csv", "filename,turns,text,subject\na.wav,#N/A,NA,p1\0"
    )
    check_corpus(manifest, measures=False, manifest=tmp_path / "copy.csv")
    (recording,) = load_corpus(tmp_path / "copy.csv")
    assert (recording.speaker, recording.turns, recording.text) == ("p1", None, None)


def test_a_merged_cell_applies_to_each_row_of_its_range_only(tmp_path):
    create_audio_files(tmp_path, "a.wav", "b.wav", "c.wav")
    rows = [["Title"], ["speaker", "path", "label"], ["p1", "a.wav", "ad"], [None, "b.wav"], [None, "c.wav"]]
    corpus = load_corpus(write_workbook(tmp_path / "m.xlsx", rows, ["A1:C1", "A3:A4", "C3:C9"]))
    assert {recording.path.stem: (recording.speaker, recording.label) for recording in corpus} == {
        "a": ("p1", "ad"),
        "b": ("p1", "ad"),
        "c": (None, "ad"),
    }


def test_a_two_row_header_is_named_by_its_lower_row(tmp_path):
    rows = [["path", "Clinical data", None, "speaker"], [None, "label", "mmse"], ["a.wav", "ad", 20, "p1"]]
    manifest = write_workbook(create_audio_files(tmp_path, "a.wav") / "m.xlsx", rows, ["A1:A2", "B1:C1", "D1:D2"])
    assert summarise_recordings(load_corpus(manifest)) == {"a": ("ad", "p1", "train", 20)}


def test_skipped_files_in_a_labelled_directory_are_named(tmp_path):
    create_audio_files(tmp_path, "ad/a.wav", "cn/b.wav")
    for name in ("ad/c.ds2", "mci/d.DS2", "cn/Thumbs.db", "cn/b.TextGrid"):
        write_text_file(tmp_path, name, "")
    (note,) = load_corpus(tmp_path).notes
    assert note.endswith("(.ds2) is not a supported audio format: ad/c.ds2, mci/d.DS2.")


def test_a_directory_with_only_unsupported_files_names_them(tmp_path):
    write_text_file(tmp_path, "ad/a.ds2", "")
    with pytest.raises(InputError, match=r"ad/a\.ds2"):
        load_corpus(tmp_path)


def test_split_directories_are_not_labels(tmp_path):
    corpus = load_corpus(create_audio_files(tmp_path, "Training/ad/a.wav", "Testing/cn/b.wav", "dev/cn/c.wav"))
    assert {(recording.label, recording.split) for recording in corpus} == {
        ("ad", "train"),
        ("cn", "test"),
        ("cn", "dev"),
    }


def test_check_prints_the_speech_time_of_the_participant(tmp_path):
    write_text_file(create_audio_files(tmp_path, "a.wav"), "a.rttm", format_rttm(("INV", 0, 0.5), ("PAR", 0.5, 1.7)))
    result = check_corpus(write_text_file(tmp_path, "m.csv", "path,turns\na.wav,a.rttm"), measures=False)
    assert "1.2 to 1.2 s per recording" in str(result)
    assert result.cohort.query("measure == 'participant_seconds'")["mean"].tolist() == pytest.approx([1.2])
