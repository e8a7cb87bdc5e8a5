import json
from itertools import pairwise

import parselmouth
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ausculta.core.errors import InputError
from ausculta.corpus.annotation import Word, join_text
from ausculta.corpus.formats import read_annotations
from ausculta.corpus.formats.plain_text import parse_plain_text
from tests.corpus.annotation_files import WRITERS, format_elan, format_subtitles, format_textgrid, load_recording
from tests.corpus.trees import convert_to_seconds, write_text_file

TURNS = [("INV", 0.0, 0.4, "go on"), ("PAR", 0.5, 1.5, "the café is shut"), ("INV", 1.6, 1.9, "thank you")]


def read_rows(path):
    (segments,) = read_annotations(path).values()
    return [(segment.speaker, segment.start_seconds, segment.end_seconds, segment.text) for segment in segments]


@st.composite
def generate_turns(draw):
    edges = sorted(draw(st.sets(st.integers(0, 90_000), min_size=2, max_size=9)))
    speakers, texts = st.sampled_from(["PAR", "INV"]), st.sampled_from(["yes", "café noir", "it's 中文"])
    return [(draw(speakers), start / 1000, end / 1000, draw(texts)) for start, end in pairwise(edges)]


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=15, derandomize=True)
@given(turns=generate_turns(), is_windows=st.booleans())
def test_every_format_round_trips(tmp_path_factory, name, turns, is_windows):
    content = WRITERS[name](turns)
    content = "\ufeff" + content.replace("\n", "\r\n") if is_windows else content
    assert read_rows(write_text_file(tmp_path_factory.getbasetemp(), name, content)) == turns


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("column", ["turns", "transcript"])
def test_every_format_supplies_turns(tmp_path, name, column):
    write_text_file(tmp_path, name, WRITERS[name](TURNS))
    recording, _ = load_recording(tmp_path, **{column: name})
    assert convert_to_seconds(recording.turns) == [[0.5, 1.5]]
    assert list(map(convert_to_seconds, recording.other_turns)) == [[[0, 0.4], [1.6, 1.9]]]
    assert [segment.role for segment in recording.segments] == ["other", "participant", "other"]
    assert recording.text == ("go on the café is shut thank you" if column == "transcript" else None)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_supplies_regions(tmp_path, name):
    write_text_file(tmp_path, name, WRITERS[name](TURNS))
    recording, _ = load_recording(tmp_path, regions=name)
    assert (convert_to_seconds(recording.regions), recording.turns) == ([[0, 0.4], [0.5, 1.5], [1.6, 1.9]], None)


@pytest.mark.parametrize("recording_id", ["a", "Recording 1", "visit 1 2 3 final"])
@pytest.mark.parametrize("speaker", ["PAR", "Speaker 1", "Ann de Vries", "0"])
@pytest.mark.parametrize("suffix", ["", " <NA>", " <NA> <NA>", " 0.93 <NA>", " 1 <NA>"])
def test_rttm_ids_and_names_may_contain_spaces(tmp_path, recording_id, speaker, suffix):
    path = write_text_file(tmp_path, "t.rttm", f"SPEAKER {recording_id} 1 2 1.5 <NA> <NA> {speaker}{suffix}\n")
    assert list(read_annotations(path)) == [recording_id]
    assert read_rows(path) == [(speaker, 2, 3.5, "")]


def test_rttm_id_matches_with_underscores_and_other_case(tmp_path):
    lines = "SPEAKER Visit_1 1 0 1 <NA> <NA> PAR <NA> <NA>\nSPEAKER Visit_2 1 1 1 <NA> <NA> PAR <NA> <NA>"
    write_text_file(tmp_path, "t.rttm", lines)
    assert convert_to_seconds(load_recording(tmp_path, turns="t.rttm", id="visit 2")[0].turns) == [[1, 2]]


@pytest.mark.parametrize("file_format", ["TEXT", "SHORT_TEXT", "BINARY"])
def test_textgrid_saved_by_praat_is_read(tmp_path, file_format):
    tiers = {"INV": [(6.25e-05, 2, 'say ""中""\nagain')], "PAR": [(50, 100, "b")]}
    grid = parselmouth.read(str(write_text_file(tmp_path, "source.TextGrid", format_textgrid(tiers))))
    grid.save(str(tmp_path / "t.TextGrid"), file_format)
    assert read_rows(tmp_path / "t.TextGrid") == [("INV", 6.25e-05, 2, 'say "中" again'), ("PAR", 50, 100, "b")]


def test_textgrid_without_item_header_or_final_newline_keeps_all_tiers(tmp_path):
    content = WRITERS["t.TextGrid"](TURNS).replace("item []:\n", "").rstrip()
    assert read_rows(write_text_file(tmp_path, "t.TextGrid", content)) == TURNS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_textgrid_decimal_commas_are_rejected(tmp_path, encoding):
    with pytest.raises(InputError, match="decimal comma"):
        read_rows(
            write_text_file(
                tmp_path, "t.TextGrid", format_textgrid({"PAR": [(1.5, 9, "a")]}).replace(".", ","), encoding
            )
        )


@pytest.mark.parametrize(("name", "format_tiers"), [("t.TextGrid", format_textgrid), ("t.eaf", format_elan)])
def test_aligner_tiers_are_one_speaker_whose_turn_includes_pauses(tmp_path, name, format_tiers):
    tiers = {
        "INV - words": [(0, 0.2, "well")],
        "INV - phones": [(0, 0.2, "W")],
        "PAR - words": [(0.5, 0.7, "the"), (0.7, 1.2, "sil"), (1.2, 1.5, "boy")],
        "PAR - phones": [(0.5, 0.7, "DH"), (1.2, 1.5, "B")],
        "comments": [(0, 2, "noisy room")],
    }
    write_text_file(tmp_path, name, format_tiers(tiers))
    recording, _ = load_recording(tmp_path, transcript=name, regions=name)
    assert (recording.text, convert_to_seconds(recording.turns), len(recording.other_turns)) == (
        "well the boy",
        [[0.5, 1.5]],
        1,
    )
    assert recording.segments[1].words == (Word("the", 0.5, 0.7), Word("boy", 1.2, 1.5))
    assert convert_to_seconds(recording.regions) == [[0, 0.2], [0.5, 0.7], [1.2, 1.5]]


def test_utterance_and_word_tiers_do_not_duplicate_text(tmp_path):
    tiers = {"PAR": [(1, 4, "the boy")], "PAR - words": [(1, 2, "the"), (3, 4, "boy")]}
    assert read_rows(write_text_file(tmp_path, "t.TextGrid", format_textgrid(tiers))) == [("PAR", 1, 4, "the boy")]


@pytest.mark.parametrize(("tier_name", "names"), [("any", ["INV", "PAR"]), ("Speaker", ["Ann Lee", "p01"])])
def test_speaker_tier_attributes_the_word_tier(tmp_path, tier_name, names):
    tiers = {tier_name: [(0, 1, names[0]), (1, 4, names[1])], "words": [(0, 1, "so"), (1, 2, "a"), (3, 4, "boy")]}
    expected = [(names[0], 0, 1, "so"), (names[1], 1, 4, "a boy")]
    assert read_rows(write_text_file(tmp_path, "t.TextGrid", format_textgrid(tiers))) == expected


def test_elan_uses_participant_attribute_and_ignores_dependent_tiers(tmp_path):
    tiers = {"A": [(1, 2, "le chat")], "B": [(3, 4, "")], "English": [(1, 2, "the cat")]}
    attributes = {"A": 'PARTICIPANT="p01"', "English": 'PARENT_REF="A"'}
    assert read_rows(write_text_file(tmp_path, "t.eaf", format_elan(tiers, attributes))) == [
        ("p01", 1, 2, "le chat"),
        ("B", 3, 4, ""),
    ]


def test_elan_text_tier_takes_the_times_of_its_reference_tier(tmp_path):
    text_tier = (
        '<TIER LINGUISTIC_TYPE_REF="tx" PARENT_REF="ref@PAR" TIER_ID="tx@PAR"><ANNOTATION>'
        '<REF_ANNOTATION ANNOTATION_ID="a9" ANNOTATION_REF="a1"><ANNOTATION_VALUE>a &amp; b</ANNOTATION_VALUE>'
        "</REF_ANNOTATION></ANNOTATION></TIER>"
    )
    content = format_elan({"ref@PAR": [(1, 2, "story.001")]}, extra_tiers=text_tier)
    assert read_rows(write_text_file(tmp_path, "t.eaf", content)) == [("PAR", 1, 2, "a & b")]


def test_elan_media_offset_is_added(tmp_path):
    header = '<MEDIA_DESCRIPTOR MEDIA_URL="file:///a.wav" MIME_TYPE="audio/x-wav" TIME_ORIGIN="2500"/>'
    assert read_rows(write_text_file(tmp_path, "t.eaf", format_elan({"PAR": [(1, 2, "a")]}, header=header))) == [
        ("PAR", 3.5, 4.5, "a")
    ]


def test_audacity_frequency_ranges_and_decimal_commas(tmp_path):
    content = "0,500000\t1,500000\tPAR\n\\\t100,0\t4000,0\n0,000000\t0,400000\tINV\n"
    assert read_rows(write_text_file(tmp_path, "t.txt", content)) == [("INV", 0, 0.4, ""), ("PAR", 0.5, 1.5, "")]


def test_audacity_labels_are_speaker_names_in_a_turns_file(tmp_path):
    write_text_file(tmp_path, "t.txt", "0\t1\tAnn Lee\n1\t2\tBo\n")
    assert convert_to_seconds(load_recording(tmp_path, turns="t.txt", participant="bo")[0].turns) == [[1, 2]]


def test_transcript_of_counting_is_not_a_label_track(tmp_path):
    assert read_rows(write_text_file(tmp_path, "t.txt", "93 86 79\n72 65")) == [(None, None, None, "93 86 79 72 65")]


@pytest.mark.parametrize(
    ("cues", "expected_speakers"),
    [
        (
            ["Ann Lee: go on", "bo's iPad: well", "bo's iPad: yes", "Lee, Al (he/him): ok"],
            ["Ann Lee", "bo's iPad", "bo's iPad", "Lee, Al (he/him)"],
        ),
        (["Ann: go on", "please", "Bo: well", "Ann: yes", "Bo: no", "never"], ["Ann", "Ann", "Bo", "Ann", "Bo", "Bo"]),
        (["Ann: go on", "please", "Bo: well", "falls", "Ann: ok"], ["Ann", "Ann", "Bo", "Bo", "Ann"]),
        (["Listen: he falls", "the boy", "Remember: no"], [None] * 3),
        (["PAR: well", "PAR: yes", "hello"], ["PAR", "PAR", None]),
        (["she told me: go", "Listen: he falls", "at 10:30 we left", "the end"], [None] * 4),
        (["my son said: go", "and I said: no"], [None] * 2),
        (["Listen: he falls"], [None]),
    ],
)
def test_subtitle_prefixes_are_names_only_in_a_file_that_uses_names(tmp_path, cues, expected_speakers):
    content = format_subtitles([(None, index, index + 1, cue) for index, cue in enumerate(cues)], "{text}")
    rows = read_rows(write_text_file(tmp_path, "t.vtt", content))
    assert [row[0] for row in rows] == expected_speakers
    assert [row[3] for row in rows] == [
        cue.removeprefix(f"{name}: ") for cue, name in zip(cues, expected_speakers, strict=True)
    ]


def test_teams_unpadded_milliseconds_and_two_voices_in_a_cue(tmp_path):
    content = (
        "WEBVTT\n\nNOTE x\n\nab-12/3-0\n0:0:2.90 --> 0:1:4.480\n<v Lee, Ann>I said:\ngo &amp; see</v> <v Bo>no</v>\n"
    )
    expected = [("Lee, Ann", 2.09, 64.48, "I said: go & see"), ("Bo", 2.09, 64.48, "no")]
    assert read_rows(write_text_file(tmp_path, "t.vtt", content)) == expected


def test_word_highlighting_does_not_repeat_text(tmp_path):
    content = format_subtitles([("PAR", 0, 1, "<u>a</u> boy"), ("PAR", 1, 2, "a <u>boy</u>")], is_srt=True)
    assert read_rows(write_text_file(tmp_path, "t.srt", content)) == [("PAR", 0, 2, "a boy")]


def test_whisperx_segment_is_split_at_a_change_of_speaker(tmp_path):
    words = [
        {"word": "age?", "start": 0, "end": 1, "score": 0.9, "speaker": "SPEAKER_00"},
        {"word": "about", "start": 2, "end": 3, "score": 0.8, "speaker": "SPEAKER_01"},
        {"word": "80"},
    ]
    segment = {"start": 0, "end": 4, "text": "age? about 80", "speaker": "SPEAKER_00", "words": words}
    path = write_text_file(tmp_path, "t.json", json.dumps({"segments": [segment]}))
    assert read_rows(path) == [("SPEAKER_00", 0, 1, "age?"), ("SPEAKER_01", 2, 4, "about 80")]
    assert read_annotations(path)[""][1].words == (Word("about", 2, 3, 0.8), Word("80"))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "Pat: the boy (3 seconds) falls (laughs).\nOth: go on\nPat:um (door opens) yes",
            "the boy falls. go on um yes",
        ),
        ("Pat: cat (1 second) dog Oth: thanks", "cat dog thanks"),
        ("cat (12 seconds) dog (phone rings) fallin(g)", "cat dog falling"),
        ("Interviewer: go on\nParticipant: I said: no\nand left", "go on I said: no and left"),
        ("[00:00.000 --> 00:02.000] a cafe\N{COMBINING ACUTE ACCENT} [01:10] shut", "a café shut"),
        ("Pat said: wait 3 seconds (or so)", "Pat said: wait 3 seconds (or so)"),
    ],
)
def test_plain_text_markup_is_not_words(content, expected):
    assert join_text(parse_plain_text(content)) == expected


def test_process_prefixes_give_roles_and_no_turns(tmp_path):
    write_text_file(tmp_path, "t.txt", "Oth: go on\r\nPat: a boy\r\nfalls\r\n")
    recording, _ = load_recording(tmp_path, transcript="t.txt")
    assert [(segment.role, segment.text) for segment in recording.segments] == [
        ("other", "go on"),
        ("participant", "a boy falls"),
    ]
    assert recording.turns is None
