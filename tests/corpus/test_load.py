import shutil

import pandas as pd
import pytest

from ausculta.audio.decode import read_audio
from ausculta.core.errors import InputError
from ausculta.corpus.load import load_corpus
from ausculta.corpus.validation import select_classes, validate_speaker_ids
from tests.audio.media import write_media_file
from tests.corpus.trees import (
    SENTINEL_WORD,
    create_audio_files,
    format_pitt_transcript,
    summarise_recordings,
    write_text_file,
)


@pytest.fixture
def load_manifest_lines(tmp_path):
    create_audio_files(tmp_path, "a.wav", "b.wav", "c.wav", "deep/d.wav")
    return lambda *lines, **options: load_corpus(write_text_file(tmp_path, "m.csv", "\n".join(lines)), **options)


def test_irregular_manifest_formatting_does_not_change_the_corpus(load_manifest_lines):
    clean_corpus = load_manifest_lines(
        "path,label,speaker,split,mmse,age",
        "a.wav,AD,007,train,18.5,70.5",
        "b.wav,AD,NA,test,,",
        "deep/d.wav,cn,7,train,30,66",
    )
    irregular_corpus = load_manifest_lines(
        "\ufeffClinic export;;",
        "",
        " Path ;LABEL;Speaker;Split;MMSE;Age",
        "deep\\d.wav; cn ;7;Training;30,0;66",
        ";;;;;",
        "D:\\study\\b.wav;AD\u00a0;NA;TEST;NA;NA",
        "./a.wav;AD;007;train;18,5;70,5",
    )
    expected = {"a": ("AD", "007", "train", 18.5), "b": ("AD", "NA", "test", None), "d": ("cn", "7", "train", 30)}
    assert summarise_recordings(clean_corpus) == summarise_recordings(irregular_corpus) == expected
    assert (
        [recording.columns.get("age") for recording in clean_corpus]
        == [recording.columns.get("age") for recording in irregular_corpus]
        == ["70.5", "66", None]
    )
    assert (irregular_corpus.score_name, irregular_corpus.covariates) == ("mmse", ("age",))


@pytest.mark.parametrize("header", ["path,label,speaker", "path,label,ignored"])
def test_corpus_is_independent_of_row_order(load_manifest_lines, header):
    rows = ["a.wav,ad,p1", "b.wav,AD,P1", "c.wav,Cn,p2", "deep/d.wav,cn,p3"]
    forward_corpus, reversed_corpus = (
        load_manifest_lines(header, *order, one_per_person=True) for order in (rows, rows[::-1])
    )
    assert list(summarise_recordings(forward_corpus).items()) == list(summarise_recordings(reversed_corpus).items())
    assert len({recording.label for recording in forward_corpus}) == 2
    assert len({recording.speaker for recording in forward_corpus}) == (3 if "speaker" in header else 4)


def test_one_error_lists_all_invalid_files(load_manifest_lines, tmp_path):
    write_text_file(tmp_path, "empty.wav", "")
    write_text_file(tmp_path, "text.wav", SENTINEL_WORD)
    (tmp_path / "truncated.wav").write_bytes((tmp_path / "a.wav").read_bytes()[:9000])
    with pytest.raises(InputError) as error_info:
        load_manifest_lines(
            "path,turns",
            "a.wav,",
            "empty.wav,",
            "text.wav,",
            "truncated.wav,",
            "missing.wav,lost.rttm",
            "b.wav,no.rttm",
            ",x",
        )
    for expected_text in ("empty.wav", "text.wav", "truncated.wav", "missing.wav", "no.rttm", "row 8"):
        assert expected_text in str(error_info.value)
    assert "a.wav" not in str(error_info.value)


def test_transcript_is_read_from_a_cell_or_file_and_excluded_from_repr(load_manifest_lines, tmp_path):
    write_text_file(tmp_path, "b.cha", format_pitt_transcript())
    write_text_file(tmp_path, "c.txt", f"one\r\n{SENTINEL_WORD}\r\n")
    corpus = load_manifest_lines(
        "path,speaker,text,transcript", f"a.wav,1,a {SENTINEL_WORD},", "b.wav,2,,b.cha", "c.wav,3,,c.txt"
    )
    assert [recording.text for recording in corpus] == [
        f"a {SENTINEL_WORD}",
        f"go on uh a {SENTINEL_WORD}",
        f"one {SENTINEL_WORD}",
    ]
    assert SENTINEL_WORD not in repr(corpus)
    assert {path.name for path in corpus.files} == {"m.csv", "a.wav", "b.wav", "c.wav", "b.cha", "c.txt"}


def test_dataframe_and_loaded_corpus_accept_the_same_options(load_manifest_lines, tmp_path):
    frame = pd.DataFrame({"Path": [tmp_path / "a.wav", tmp_path / "b.wav"], "speaker": [1, None], "MoCA": [20, None]})
    direct_corpus = load_corpus(frame, score="moca", one_per_person=True)
    assert summarise_recordings(direct_corpus) == summarise_recordings(
        load_corpus(load_corpus(frame), score="MOCA", one_per_person=True)
    )
    assert summarise_recordings(direct_corpus)["a"] == (None, "1", "train", 20)


@pytest.mark.parametrize(
    ("options", "cause"), [({"score": "moca"}, "`score=moca`"), ({"covariates": ["room"]}, "`covariates=room`")]
)
def test_unknown_score_or_covariate_column_is_rejected(load_manifest_lines, options, cause):
    with pytest.raises(InputError, match=f"{cause} is not a column"):
        load_manifest_lines("path,mmse", "a.wav,1", **options)


@pytest.mark.parametrize("duplicate_name", ["copy.wav", "copy.flac"])
def test_duplicate_recording_cannot_leak_across_splits(load_manifest_lines, tmp_path, duplicate_name):
    if duplicate_name.endswith(".wav"):
        shutil.copy(tmp_path / "a.wav", tmp_path / duplicate_name)
    else:
        write_media_file(
            tmp_path / duplicate_name, read_audio(tmp_path / "a.wav"), codec="flac", tags={"title": "another"}
        )
    rows = ["path,label,speaker,split", "b.wav,cn,,train", "a.wav,ad,,train"]
    corpus = load_manifest_lines(*rows, f"{duplicate_name},ad,,train", one_per_person=True)
    assert f"same recording: a.wav, {duplicate_name}" in str(corpus.notes)
    assert len({recording.speaker for recording in corpus}) == len(select_classes(corpus, "ad")[0]) == 2
    for cells in ("ad,other,train", "ad,,test", "cn,,train"):
        with pytest.raises(InputError, match="contain the same recording"):
            validate_speaker_ids(
                select_classes(load_manifest_lines(*rows, f"{duplicate_name},{cells}", one_per_person=True), "ad")[0]
            )


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["path", "a.wav"], "no `speaker` column"),
        (["path,speaker", "a.wav,1", "b.wav,"], "blank `speaker`:\n  b.wav"),
        (["path,speaker,split", "a.wav,p1,train", "b.wav,P1 ,test"], "p1 is in both"),
    ],
)
def test_validate_speaker_ids_rejects_missing_or_leaking_ids(load_manifest_lines, lines, cause):
    with pytest.raises(InputError, match=cause):
        validate_speaker_ids(load_manifest_lines(*lines))


@pytest.mark.parametrize(
    ("cells", "classes", "cause"),
    [
        ([",", ",", ","], ["ad"], "no labels"),
        (["ad,", "AD,", "ad,"], ["ad"], "only one class"),
        (["ad,", "cn,", "cn,"], ["mci"], "`positive=mci` is not a label in the corpus. Its labels are: ad, cn"),
        (["ad,", "cn,", "mci,"], ["ad"], "3 classes: ad, cn, mci. Choose the controls with `negative=`"),
        (["ad,", "cn,", "mci,"], ["ad", "AD"], "are both ad"),
        (["ad,test", "cn,train", "cn,train"], ["ad"], "no recording in it is labelled ad"),
        (["ad,train", "cn,train", "cn,dev"], ["ad"], "is dev for c.wav"),
        (["ad,train", "cn,train", "cn,"], ["ad"], r"is \(blank\) for c.wav"),
    ],
)
def test_select_classes_rejects_invalid_labels_and_splits(load_manifest_lines, cells, classes, cause):
    corpus = load_manifest_lines(
        "path,label,split", *(f"{name}.wav,{cell}" for name, cell in zip("abc", cells, strict=True))
    )
    with pytest.raises(InputError, match=cause):
        select_classes(corpus, *classes)


def test_select_classes_excludes_other_classes_and_unlabelled_recordings(load_manifest_lines):
    corpus = load_manifest_lines(
        "path,label,split", "a.wav,AD,train", "b.wav,CN,train", "c.wav,MCI,train", "deep/d.wav,,test"
    )
    selected_corpus, positive, negative = select_classes(corpus, " ad", "cn")
    assert (set(summarise_recordings(selected_corpus)), positive, negative) == ({"a", "b"}, "AD", "CN")
    assert selected_corpus.notes == (
        "Excluded 1 recording(s) of the test split with no label.",
        "Excluded 1 recording(s) labelled neither AD nor CN.",
    )


@pytest.mark.parametrize(("label", "is_named"), [("Joanna Marsh", False), ("MCI", True)])
def test_exclusions_omit_label_that_could_be_a_patient_name(load_manifest_lines, label, is_named):
    lines = ("path,label", "a.wav,AD", "b.wav,CN", f"c.wav,{label}", f"deep/d.wav,{label}")
    (exclusion,) = select_classes(load_manifest_lines(*lines, one_per_person=True), "AD", "CN").corpus.exclusions
    assert (label in exclusion) == is_named


def test_non_numeric_covariate_cell_adds_a_note(load_manifest_lines):
    (note,) = load_manifest_lines("path,age", "a.wav,70", "b.wav,90+", "c.wav,80").notes
    assert note.startswith("`age` is not a number")
    assert "row 3." in note
