import pytest

from ausculta.core.errors import InputError
from ausculta.corpus.load import load_corpus
from tests.corpus.annotation_files import format_chat, format_textgrid, format_whisper, load_recording
from tests.corpus.trees import SENTINEL_WORD, convert_to_seconds, create_audio_files, format_rttm, write_text_file


def format_turns_csv(*turns):
    return '"","speaker","begin","end"\n' + "".join(
        f'"1","{name}",{round(start * 1000)},{round(end * 1000)}\n' for name, start, end in turns
    )


def load_corpus_with_turns(directory, name, cells="", **options):
    create_audio_files(directory, "a.wav")
    write_text_file(directory, "manifest.csv", f"path,turns,speaker,participant\na.wav,{name},{cells}")
    return load_corpus(directory, **options)


def test_overlapping_reversed_and_overrunning_turns_are_normalised(tmp_path):
    write_text_file(
        tmp_path,
        "t.csv",
        format_turns_csv(("PAR", 0.1, 0.5), ("par ", 0.4, 0.7), ("PAR", 1.2, 0.9), ("PAR", 1.5, 9), ("INV", 0, 1)),
    )
    corpus = load_corpus_with_turns(tmp_path, "t.csv")
    assert convert_to_seconds(corpus.recordings[0].turns) == [[0.1, 0.7], [1.5, 2]]
    assert [convert_to_seconds(speaker_turns) for speaker_turns in corpus.recordings[0].other_turns] == [[[0, 1]]]
    assert "end before they begin" in str(corpus.notes)
    assert "extend past the end" in str(corpus.notes)


def test_diariser_labels_require_an_explicit_participant(tmp_path):
    write_text_file(tmp_path, "t.rttm", format_rttm(("SPEAKER_00", 0, 1), ("SPEAKER_01", 1, 2)))
    with pytest.raises(InputError, match=r"which of SPEAKER_00, SPEAKER_01 .* `participant=NAME`"):
        load_corpus_with_turns(tmp_path, "t.rttm")
    with pytest.raises(InputError, match="`participant=SPEAKER_1` is in no speaker segmentation file"):
        load_corpus_with_turns(tmp_path, "t.rttm", participant="SPEAKER_1")
    for cells, option in [("", "speaker_01"), ("SPEAKER_01", None), ("p1,SPEAKER_01", "SPEAKER_00")]:
        assert convert_to_seconds(
            load_corpus_with_turns(tmp_path, "t.rttm", cells, participant=option).recordings[0].turns
        ) == [[1, 2]]


def test_diariser_index_is_not_matched_to_a_speaker_id(tmp_path):
    write_text_file(tmp_path, "t.rttm", format_rttm(("0", 0, 1), ("1", 1, 2)))
    with pytest.raises(InputError, match="`participant="):
        load_corpus_with_turns(tmp_path, "t.rttm", "1")


def test_shared_rttm_is_matched_by_recording_id(tmp_path):
    create_audio_files(tmp_path, "a.wav", "b.wav", "c.wav")
    write_text_file(
        tmp_path, "all.rttm", format_rttm(("PAR", 0, 1), ("INV", 1, 2)) + format_rttm(("INV", 0.5, 1), recording="b")
    )
    corpus = load_corpus(
        write_text_file(tmp_path, "m.csv", "path,speaker,turns,regions\na.wav,1,all.rttm,all.rttm\nb.wav,2,all.rttm")
    )
    first_recording, second_recording = corpus
    assert (convert_to_seconds(first_recording.turns), convert_to_seconds(first_recording.regions)) == (
        [[0, 1]],
        [[0, 2]],
    )
    assert (convert_to_seconds(second_recording.turns), second_recording.regions) == ([], None)
    assert "lack the participant, so their participant stream is missing: b.wav" in str(corpus.notes)
    with pytest.raises(InputError, match="none is named c"):
        load_corpus(write_text_file(tmp_path, "m.csv", "path,turns\nc.wav,all.rttm"))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", "speaker,begin,end\nPAR,0.5,1.5", "milliseconds"),
        ("t.rttm", format_rttm(("PAR", 500, 1500)), "unit of time"),
        ("t.csv", "speaker,begin,end\nPAR,500,", "row 2: needs"),
        ("t.rttm", f"a {SENTINEL_WORD} fell", "line 1: is not an RTTM line"),
        ("t.rttm", f"SPEAKER a 1 {SENTINEL_WORD} 1 <NA> <NA> PAR", "not a number"),
        ("t.rttm", "SPEAKER a 1 nan 1 <NA> <NA> PAR", "not a number"),
        ("t.TextGrid", SENTINEL_WORD, "not a TextGrid"),
        ("t.cha", SENTINEL_WORD, "not a CHAT"),
        ("t.trs", SENTINEL_WORD, "not a known annotation format"),
    ],
)
def test_invalid_turns_error_names_its_cause_and_quotes_no_speech(tmp_path, name, text, cause):
    write_text_file(tmp_path, name, text)
    with pytest.raises(InputError, match=cause) as error_info:
        load_corpus_with_turns(tmp_path, name)
    assert SENTINEL_WORD not in str(error_info.value)


def test_aligned_words_without_speakers_are_rejected_as_turns(tmp_path):
    write_text_file(
        tmp_path, "t.TextGrid", format_textgrid({"words": [(0, 1, SENTINEL_WORD)], "phones": [(0, 1, "z")]})
    )
    with pytest.raises(InputError, match="has no speaker names") as error_info:
        load_recording(tmp_path, turns="t.TextGrid")
    assert SENTINEL_WORD not in str(error_info.value)


def test_transcript_without_speakers_supplies_no_turns(tmp_path):
    write_text_file(tmp_path, "t.json", format_whisper([(None, 0, 1, "a boy")]))
    recording, _ = load_recording(tmp_path, transcript="t.json")
    assert (recording.text, recording.turns) == ("a boy", None)


def test_turns_file_takes_precedence_over_the_transcript(tmp_path):
    write_text_file(tmp_path, "t.rttm", format_rttm(("PAR", 1, 2)))
    write_text_file(tmp_path, "t.cha", format_chat([("PAR", 0, 1, "a boy")]))
    recording, _ = load_recording(tmp_path, turns="t.rttm", transcript="t.cha")
    assert (recording.text, convert_to_seconds(recording.turns)) == ("a boy", [[1, 2]])
    assert [segment.text for segment in recording.segments] == ["", "a boy"]


def test_mostly_untimed_transcript_supplies_no_turns(tmp_path):
    write_text_file(
        tmp_path, "t.cha", format_chat([("PAR", 0, 1, "a")]).replace("@End", "*PAR:\tb .\n*PAR:\tc .\n@End")
    )
    recording, notes = load_recording(tmp_path, transcript="t.cha")
    assert (recording.text, recording.turns) == ("a b c", None)
    assert "most utterances lack a time" in notes


def test_chat_role_identifies_the_participant(tmp_path):
    write_text_file(
        tmp_path, "t.cha", format_chat([("WIF", 0, 1, "a"), ("BOB", 1, 2, "b")], "WIF Partner, BOB Participant")
    )
    assert convert_to_seconds(load_recording(tmp_path, transcript="t.cha")[0].turns) == [[1, 2]]


def test_diarised_transcript_requires_a_participant_name(tmp_path):
    write_text_file(tmp_path, "t.json", format_whisper([("SPEAKER_00", 0, 1, "a"), ("SPEAKER_01", 1, 2, "b")]))
    with pytest.raises(InputError, match="which of SPEAKER_00, SPEAKER_01"):
        load_recording(tmp_path, transcript="t.json")


def test_untimed_file_is_rejected_as_regions(tmp_path):
    write_text_file(tmp_path, "t.txt", "a boy")
    with pytest.raises(InputError, match="has no times"):
        load_recording(tmp_path, regions="t.txt")
