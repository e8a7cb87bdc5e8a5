import pytest

from ausculta.core.errors import InputError
from ausculta.corpus.discover import discover_manifest
from ausculta.corpus.export import write_manifest
from ausculta.corpus.load import load_corpus
from tests.corpus.trees import (
    SENTINEL_WORD,
    convert_to_seconds,
    create_audio_files,
    format_pitt_transcript,
    summarise_recordings,
    write_text_file,
)


def create_adresso_corpus(root):
    train_directory, test_directory = root / "diagnosis/train", root / "diagnosis/test-dist"
    create_audio_files(train_directory, "audio/ad/adrso024.wav", "audio/cn/adrso002.wav")
    create_audio_files(test_directory, "audio/adrsdt1.wav", "audio/adrsdt10.wav")
    create_audio_files(root, "progression/train/audio/decline/adrsp003.wav")
    scores = '"","adressfname","mmse","dx"\n"1","adrso024",20,"ad"\n"2","adrso002",NA,"cn"\n'
    write_text_file(train_directory, "adresso-train-mmse-scores.csv", scores)
    for name in ("train/segmentation/ad/adrso024", "train/segmentation/cn/adrso002", "test-dist/segmentation/adrsdt1"):
        write_text_file(
            root, f"diagnosis/{name}.csv", '"","speaker","begin","end"\n"1","INV",0,400\n"2","PAR",500,1500\n'
        )
    write_text_file(test_directory, "test_results_task1.csv", "ID,Prediction\nadrsdt1,1\nadrsdt10,0\n")
    write_text_file(root, "task1.csv", "ID,Dx\nadrsdt1,Control\nadrsdt10,ProbableAD\n")
    write_text_file(root, "task2.csv", "ID,MMSE\nadrsdt1,30\nadrsdt10,11\n")
    return "ADReSSo 2021", {
        "adrso024": ("ad", "adrso024", "train", 20),
        "adrso002": ("cn", "adrso002", "train", None),
        "adrsdt1": ("cn", "adrsdt1", "test", 30),
        "adrsdt10": ("ad", "adrsdt10", "test", 11),
    }


def create_adress_corpus(root):
    create_audio_files(root, *(f"train/Full_wave_enhanced_audio/{name}.wav" for name in ("cc/S001", "cd/S079")))
    create_audio_files(
        root, "test/Full_wave_enhanced_audio/S160.wav", "train/Normalised_audio-chunks/cc/S001-1-0-900.wav"
    )
    write_text_file(root, "train/cc_meta_data.txt", "ID   ; age ; gender ; mmse\nS001 ;  74 ; male ; NA\n")
    write_text_file(root, "train/cd_meta_data.txt", "ID   ; age ; gender ; mmse\nS079 ;  50 ; male ; 11\n")
    write_text_file(root, "meta_data_test.txt", "ID   ; age ; gender ; Label ; mmse\nS160 ;  63 ; female ; 0 ; 28\n")
    write_text_file(root, "train/transcription/cc/S001.cha", format_pitt_transcript())
    return "ADReSS 2020", {
        "S001": ("cc", "S001", "train", None),
        "S079": ("cd", "S079", "train", 11),
        "S160": ("cc", "S160", "test", 28),
    }


def create_adress_m_corpus(root):
    create_audio_files(
        root, "train/adrso002.mp3", "train/adrso024.mp3", "sample-gr/madrs-smpl1.mp3", "test-gr/madrs002.wav"
    )
    header = "adressfname,age,gender,educ,dx,mmse\n"
    write_text_file(
        root, "training-groundtruth.csv", header + "adrso002,70,female,NA,Control,NA\nadrso024,60,male,12,ProbableAD,9"
    )
    write_text_file(
        root, "sample-gr-groundtruth.csv", header.replace("adr", "addr") + "madrs-smpl1,70,male,6,Probable AD,20"
    )
    return "ADReSS-M 2023", {
        "adrso002": ("Control", "adrso002", "train", None),
        "adrso024": ("ProbableAD", "adrso024", "train", 9),
        "madrs-smpl1": ("ProbableAD", "madrs-smpl1", "train", 20),
        "madrs002": (None, "madrs002", "test", None),
    }


def create_taukadial_corpus(root):
    create_audio_files(root, "train/taukdial-002-1.wav", "train/taukdial-002-2.wav", "test/taukdial-001-1.wav")
    rows = "".join(f"taukdial-002-{task}.wav,72,F,29,NC\n" for task in (1, 2))
    write_text_file(root, "train/groundtruth.csv", "tkdname,age,sex,mmse,dx\n" + rows)
    write_text_file(root, "testgroundtruth.csv", "tkdname;mmse;dx\ntaukdial-001-1.wav;24;MCI\n")
    return "TAUKADIAL 2024", {
        "taukdial-002-1": ("NC", "002", "train", 29),
        "taukdial-002-2": ("NC", "002", "train", 29),
        "taukdial-001-1": ("MCI", "001", "test", 24),
    }


def create_process_corpus(root):
    for number, task in [(1, "CTD"), (1, "SFT"), (2, "CTD")]:
        create_audio_files(root, f"Process-rec-00{number}/Process-rec-00{number}__{task}.wav")
    write_text_file(root, "Process-rec-001/Process-rec-001__CTD.txt", SENTINEL_WORD)
    header = "Record-ID,TrainOrDev,Class,Gender,Age,Converted-MMSE\n"
    write_text_file(
        root, "dem-info.csv", header + "Process-rec-001,train,MCI,male,66*,25*\nProcess-rec-002,dev,HC,female,61,\n"
    )
    return "PROCESS 2025", {
        "Process-rec-001__CTD": ("MCI", "Process-rec-001", "train", 25),
        "Process-rec-001__SFT": ("MCI", "Process-rec-001", "train", 25),
        "Process-rec-002__CTD": ("HC", "Process-rec-002", "test", None),
    }


def create_pitt_corpus(root):
    create_audio_files(
        root / "media",
        "Control/cookie/002-0.mp3",
        *(f"Dementia/cookie/{stem}.mp3" for stem in ("001-0", "001-2", "003-0")),
    )
    create_audio_files(root / "media", "Dementia/fluency/001-0.mp3")
    write_text_file(root, "media/Control/cookie/002-0.cha", format_pitt_transcript("", ""))
    write_text_file(root, "text/Dementia/cookie/001-0.cha", format_pitt_transcript("MCI", "27"))
    write_text_file(root, "text/Dementia/cookie/001-2.cha", format_pitt_transcript("ProbableAD", "18"))
    write_text_file(root, "text/Dementia/fluency/001-0.cha", format_pitt_transcript("Other", "1"))
    return "Pitt", {
        "002-0": ("Control", "002", "train", None),
        "001-0": ("MCI", "001", "train", 27),
        "001-2": ("ProbableAD", "001", "train", 18),
        "003-0": (None, "003", "train", None),
    }


def create_kaldi_corpus(root):
    create_audio_files(root, "audio/one.wav", "audio/two.wav")
    write_text_file(root, "data/all/wav.scp", "r1 audio/one.wav\nr2 audio/two.wav\n")
    write_text_file(root, "data/all/split2/1/wav.scp", "r1 audio/one.wav\n")
    write_text_file(root, "data/all/segments", "u1 r1 1.0 1.5\nu2 r1 0.5 1.0\nu3 r2 0 -1\n")
    write_text_file(root, "data/all/utt2spk", "u1 007\nu2 007\nu3 NA\n")
    write_text_file(root, "data/all/text", f"u1 {SENTINEL_WORD}\nu2 a\nu3\n")
    return "Kaldi", {"one": (None, "007", "train", None), "two": (None, "NA", "train", None)}


def create_labelled_corpus(root):
    create_audio_files(root, "train/ad/a.wav", "train/cn/visit 1/b.WAV", "test/ad/c.flac")
    return "labelled folders", {
        "a": ("ad", None, "train", None),
        "b": ("cn", None, "train", None),
        "c": ("ad", None, "test", None),
    }


LAYOUTS = [
    create_adresso_corpus,
    create_adress_corpus,
    create_adress_m_corpus,
    create_taukadial_corpus,
    create_process_corpus,
    create_pitt_corpus,
    create_kaldi_corpus,
    create_labelled_corpus,
]


@pytest.mark.parametrize("create_corpus", LAYOUTS)
@pytest.mark.parametrize("subdirectory", ["", "unpacked"])
def test_layout_is_detected_in_a_subdirectory_and_ignores_hidden_files(tmp_path, create_corpus, subdirectory):
    layout, expected = create_corpus(tmp_path / subdirectory)
    for path in [path for path in tmp_path.rglob("*") if path.is_file()]:
        write_text_file(path.parent, f"._{path.name}", "metadata")
        write_text_file(path.parent, ".DS_Store", "metadata")
        write_text_file(tmp_path, f"__MACOSX/{path.name}", "metadata")
    corpus = load_corpus(tmp_path)
    assert (corpus.layout, summarise_recordings(corpus)) == (layout, expected)


@pytest.mark.parametrize("create_corpus", LAYOUTS)
def test_written_manifest_round_trips(tmp_path, create_corpus):
    def extract_metadata(corpus):
        return (
            summarise_recordings(corpus),
            [
                (recording.visit, recording.text, str(recording.turns), recording.columns.get("age"))
                for recording in corpus
            ],
            corpus.covariates,
        )

    create_corpus(tmp_path / "corpus")
    write_manifest(discover_manifest(tmp_path / "corpus"), tmp_path / "study/manifest.csv")
    assert extract_metadata(load_corpus(tmp_path / "study")) == extract_metadata(load_corpus(tmp_path / "corpus"))


def test_write_manifest_does_not_overwrite_a_file(tmp_path):
    manifest = discover_manifest(create_audio_files(tmp_path / "corpus", "a.wav"))
    write_manifest(manifest, tmp_path / "study/manifest.csv")
    with pytest.raises(InputError, match="is not overwritten"):
        write_manifest(manifest, tmp_path / "study/manifest.csv")


@pytest.mark.parametrize(
    ("create_corpus", "stem", "text"),
    [
        (create_adresso_corpus, "adrsdt1", None),
        (create_adress_corpus, "S001", f"go on uh a {SENTINEL_WORD}"),
        (create_pitt_corpus, "001-2", f"go on uh a {SENTINEL_WORD}"),
        (create_kaldi_corpus, "one", f"a {SENTINEL_WORD}"),
    ],
)
def test_layout_attaches_turns_and_transcript(tmp_path, create_corpus, stem, text):
    create_corpus(tmp_path)
    (recording,) = (recording for recording in load_corpus(tmp_path) if recording.path.stem == stem)
    assert (convert_to_seconds(recording.turns), recording.text) == ([[0.5, 1.5]], text)


def test_submission_form_is_not_read_as_labels(tmp_path):
    create_adresso_corpus(tmp_path)
    (tmp_path / "task1.csv").unlink()
    write_text_file(tmp_path, "task1_groundtruth.csv", "ID,Prediction\nadrsdt1,1\n")
    corpus = load_corpus(tmp_path)
    assert [recording.label for recording in corpus if recording.split == "test"] == [None, None]
    for expected_note in (
        "No `label` for 2 of 2 test",
        "No `turns` for 1 of 4",
        "adrsp003",
        "groundtruth.csv was not read",
    ):
        assert expected_note in str(corpus.notes)


def test_table_that_conflicts_with_directory_labels_is_rejected(tmp_path):
    create_adresso_corpus(tmp_path)
    write_text_file(tmp_path, "train_groundtruth.csv", "ID,Dx\nadrso024,Control\n")
    with pytest.raises(InputError, match=r"adrso024\.wav the label cn, but elsewhere it is ad"):
        load_corpus(tmp_path)


def test_pitt_without_transcripts_notes_mixed_diagnoses(tmp_path):
    corpus = load_corpus(create_audio_files(tmp_path, "Control/cookie/002-0.mp3", "Dementia/cookie/001-1.mp3"))
    assert [(recording.label, recording.visit) for recording in corpus] == [("Dementia", "1"), ("Control", "0")]
    assert "MCI and vascular" in str(corpus.notes)


def test_kaldi_command_is_rejected_without_execution(tmp_path):
    write_text_file(tmp_path, "wav.scp", f"r1 touch {tmp_path / 'ran'} |\n")
    with pytest.raises(InputError, match="never run"):
        load_corpus(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_two_corpora_in_one_directory_are_rejected(tmp_path):
    create_pitt_corpus(tmp_path / "a")
    create_taukadial_corpus(tmp_path / "b")
    with pytest.raises(InputError, match="several corpora: Pitt, TAUKADIAL"):
        load_corpus(tmp_path)


@pytest.fixture
def unlabelled_directory(tmp_path):
    directory = create_audio_files(tmp_path / "in", "a.wav", "b.wav")
    (directory / "loop").symlink_to(tmp_path)
    return directory


def test_flat_directory_with_a_symlink_cycle_has_no_labels(unlabelled_directory):
    assert [recording.label for recording in load_corpus(unlabelled_directory)] == [None, None]


def test_single_audio_file_is_a_corpus(unlabelled_directory):
    assert [recording.source for recording in load_corpus(unlabelled_directory / "a.wav")] == ["a.wav"]


def test_manifest_in_a_subdirectory_is_discovered(unlabelled_directory):
    write_text_file(unlabelled_directory, "Manifest.tsv", "path\tlabel\nb.wav\tad")
    assert summarise_recordings(load_corpus(unlabelled_directory.parent)) == {"b": ("ad", None, "train", None)}


@pytest.mark.parametrize(
    ("data", "cause"), [("missing", "no such file"), ("", "Extract its archives"), ("corpus.tgz", "is an archive")]
)
def test_invalid_data_path_names_its_cause(tmp_path, data, cause):
    write_text_file(tmp_path, "corpus.tgz", "")
    with pytest.raises(InputError, match=cause):
        load_corpus(tmp_path / data)


def test_root_directory_name_is_not_a_label_or_split(tmp_path):
    create_audio_files(tmp_path, "AD/test-dist/audio/adrsdt1.wav", "latest/taukdial-002-1.wav")
    assert summarise_recordings(load_corpus(tmp_path / "AD")) == {"adrsdt1": (None, "adrsdt1", "test", None)}
    assert summarise_recordings(load_corpus(tmp_path / "latest")) == {"taukdial-002-1": (None, "002", "train", None)}


def test_recording_in_two_formats_is_loaded_once(tmp_path):
    corpus = load_corpus(create_audio_files(tmp_path, "Control/cookie/002-0.mp3", "Control/cookie/wav/002-0.wav"))
    assert [recording.path.name for recording in corpus] == ["002-0.wav"]
    assert "additional version(s) of a recording: Control/cookie/002-0.mp3" in str(corpus.notes)


def test_labels_are_inferred_when_the_test_directory_is_flat(tmp_path):
    corpus = load_corpus(create_audio_files(tmp_path, "train/audio/ad/a.wav", "train/audio/cn/b.wav", "test/c.wav"))
    assert {recording.path.stem: recording.label for recording in corpus} == {"a": "ad", "b": "cn", "c": None}
