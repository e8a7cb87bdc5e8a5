"""Metadata files of the ADReSS, ADReSSo, ADReSS-M and TAUKADIAL challenges, with synthetic content."""

import pytest

from ausculta.corpus.load import load_corpus
from tests.corpus.test_layouts import (
    create_adress_corpus,
    create_adress_m_corpus,
    create_adresso_corpus,
    create_taukadial_corpus,
)
from tests.corpus.trees import create_audio_files, format_pitt_transcript, summarise_recordings, write_text_file

DX_MMSE_HEADER = '"","id","sid","mmse","dx","dataset","adressfname","test"\n'


def get_column(corpus, column):
    return {recording.path.stem: recording.columns.get(column) for recording in corpus}


def test_adresso_sid_groups_recordings_within_a_source_dataset(tmp_path):
    create_adresso_corpus(tmp_path)
    create_audio_files(tmp_path, "diagnosis/train/audio/ad/adrso025.wav")
    rows = "1,5-0,5,20,ad,Pitt,adrso024,FALSE\n2,5-1,5,17,ad,Pitt,adrso025,FALSE\n3,x5,5,NA,cn,Other,adrso002,FALSE\n"
    write_text_file(tmp_path, "MMSE scores/dx-mmse.csv", DX_MMSE_HEADER + rows)
    speakers = get_column(load_corpus(tmp_path), "speaker")
    assert speakers["adrso024"] == speakers["adrso025"]
    assert len(set(speakers.values())) == 4


def test_adresso_names_training_recordings_whose_speaker_is_in_the_test_split(tmp_path):
    create_adresso_corpus(tmp_path)
    rows = "1,5-0,5,20,ad,Pitt,adrso024,FALSE\n2,5-1,5,11,ad,Pitt,adrso300,TRUE\n"
    write_text_file(tmp_path, "dx-mmse.csv", DX_MMSE_HEADER + rows)
    notes = " ".join(load_corpus(tmp_path).notes)
    assert "also in the official test split, according to `sid`: adrso024." in notes
    assert "have no audio" not in notes


def test_adresso_ground_truth_is_recognised_by_its_columns(tmp_path):
    _, expected = create_adresso_corpus(tmp_path)
    for task in ("task1", "task2"):
        (tmp_path / f"{task}.csv").rename(tmp_path / f"diagnosis/test-dist/test_results_{task}_groundtruth.csv")
    assert summarise_recordings(load_corpus(tmp_path)) == expected


def test_adress_m_excludes_the_spanish_sample_and_its_table(tmp_path):
    _, expected = create_adress_m_corpus(tmp_path)
    create_audio_files(tmp_path, "sample/madrs-smpl1.mp3", "sample/madrs-smpl2.mp3")
    write_text_file(tmp_path, "sample-groundtruth.csv", "adressfname,dx,mmse\nmadrs-smpl1,Control,30\n")
    corpus = load_corpus(tmp_path)
    assert (summarise_recordings(corpus), len(corpus)) == (expected, len(expected))
    assert "Excluded 2 obsolete Spanish" in " ".join(corpus.notes)


def test_adress_m_has_a_language_per_recording(tmp_path):
    create_adress_m_corpus(tmp_path)
    expected = {"adrso002": "English", "adrso024": "English", "madrs-smpl1": "Greek", "madrs002": "Greek"}
    assert get_column(load_corpus(tmp_path), "language") == expected


def test_taukadial_lists_both_languages_unless_a_table_states_one(tmp_path):
    create_taukadial_corpus(tmp_path)
    write_text_file(tmp_path, "meta_language.csv", "tkdname,language\ntaukdial-001-1.wav,zh\n")
    languages = get_column(load_corpus(tmp_path), "language")
    assert (languages["taukdial-001-1"], languages["taukdial-002-1"]) == ("zh", "English|Mandarin")


@pytest.fixture
def adress_with_sex_codes(tmp_path):
    create_adress_corpus(tmp_path)
    (tmp_path / "meta_data_test.txt").unlink()
    create_audio_files(tmp_path, "test/Full_wave_enhanced_audio/S161.wav")
    write_text_file(
        tmp_path, "2020Labels.txt", "ID ; age ; gender ; Label ; mmse\nS160 ; 63 ; 1 ; 0 ; 28\nS161 ; 70 ; 0 ; 1 ; 20\n"
    )
    return tmp_path


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("test/transcription/S160.cha", format_pitt_transcript(), ("female", "male")),
        ("test/transcription/S161.cha", format_pitt_transcript(), ("male", "female")),
        ("test/meta_data.txt", "ID ; age ; gender\nS160 ; 63 ; male\n", ("male", "female")),
    ],
)
def test_adress_sex_coding_is_inferred_from_another_file(adress_with_sex_codes, name, content, expected):
    write_text_file(adress_with_sex_codes, name, content)
    sexes = get_column(load_corpus(adress_with_sex_codes), "sex")
    assert (sexes["S160"], sexes["S161"]) == expected


def test_adress_sex_coding_is_not_guessed(adress_with_sex_codes):
    corpus = load_corpus(adress_with_sex_codes)
    assert get_column(corpus, "sex") == {"S001": "male", "S079": "male", "S160": None, "S161": None}
    assert "numeric coding is ambiguous" in " ".join(corpus.notes)
