"""Annotation files with the irregularities of manual labelling and of transcription services."""

import pytest

from ausculta.core.errors import InputError
from ausculta.corpus.annotation import join_text
from ausculta.corpus.formats.plain_text import parse_plain_text
from tests.corpus.annotation_files import (
    format_chat,
    format_elan,
    format_subtitles,
    format_table,
    format_textgrid,
    load_recording,
)
from tests.corpus.trees import convert_to_seconds, write_text_file

PARTICIPANT_TURNS = [[0.5, 0.75], [1.5, 1.75]]


def list_intervals(labels):
    return [(index / 2, index / 2 + 0.25, label) for index, label in enumerate(labels)]


def format_labels(name, labels):
    """Return a file of the format of `name` with one track of `labels`, at intervals of 0.5 s."""
    intervals = list_intervals(labels)
    suffix = name.rpartition(".")[2]
    if suffix in ("vtt", "srt"):
        return format_subtitles([(None, *interval) for interval in intervals], "{text}", is_srt=suffix == "srt")
    if suffix == "csv":
        return format_table([(label, start, end, "") for start, end, label in intervals])
    if suffix in ("txt", "aud"):
        return "".join(f"{start:f}\t{end:f}\t{label}\n" for start, end, label in intervals)
    return (format_elan if suffix == "eaf" else format_textgrid)({"Mary": intervals})


@pytest.mark.parametrize("name", ["t.txt", "t.TextGrid", "t.eaf", "t.csv"])
def test_punctuation_does_not_create_a_speaker(tmp_path, name):
    write_text_file(tmp_path, name, format_labels(name, ["INV.", "PAR", "INV", "PAR."]))
    recording, _ = load_recording(tmp_path, turns=name)
    assert (convert_to_seconds(recording.turns), len(recording.other_turns)) == (PARTICIPANT_TURNS, 1)


@pytest.mark.parametrize("name", ["t.txt", "t.TextGrid", "t.eaf"])
@pytest.mark.parametrize("label", ["both", "a door opens"])
def test_one_other_label_does_not_hide_speaker_codes(tmp_path, name, label):
    write_text_file(tmp_path, name, format_labels(name, ["INV", "PAR", label, "PAR"]))
    assert convert_to_seconds(load_recording(tmp_path, turns=name)[0].turns) == PARTICIPANT_TURNS


def test_recurring_initials_in_the_only_tier_are_speakers(tmp_path):
    write_text_file(tmp_path, "t.TextGrid", format_labels("t.TextGrid", "IPIP"))
    assert convert_to_seconds(load_recording(tmp_path, "P", turns="t.TextGrid")[0].turns) == PARTICIPANT_TURNS


@pytest.mark.parametrize(
    ("name", "template", "speakers"),
    [
        ("t.TextGrid", "{}: {}", ["INV", "PAR"]),
        ("t.eaf", "{}: {}", ["Ann", "Bo"]),
        ("t.aud", "[[{}]]{}", ["SPEAKER_00", "SPEAKER_01"]),
        ("t.vtt", "{}\n{}", ["Ann Lee", "Bo Berg"]),
        ("t.vtt", "{}: {}", ["Ann Lee", "+1 555***0100"]),
        ("t.srt", "{{\\an8}}{}: {}", ["INV", "PAR"]),
    ],
)
def test_speaker_names_in_labels_are_not_words(tmp_path, name, template, speakers):
    labels = [template.format(*pair) for pair in zip(speakers * 2, ["go on", "a boy", "and", "falls"], strict=True)]
    write_text_file(tmp_path, name, format_labels(name, labels))
    recording, _ = load_recording(tmp_path, speakers[1], transcript=name)
    assert (convert_to_seconds(recording.turns), recording.text) == (PARTICIPANT_TURNS, "go on a boy and falls")


@pytest.mark.parametrize(
    ("cues", "expected_segments"),
    [
        (["INV: go on", "", "PAR: a boy", ""], [("INV", "go on"), ("PAR", "a boy")]),
        (["- INV: go on\n- PAR: a\nboy"], [("INV", "go on"), ("PAR", "a boy")]),
        (["[SPEAKER_00]: a boy", "falls"], [("SPEAKER_00", "a boy"), (None, "falls")]),
        (["Well\na boy", "Yes\nhe falls"], [(None, "Well a boy"), (None, "Yes he falls")]),
    ],
)
def test_srt_cues_are_attributed(tmp_path, cues, expected_segments):
    write_text_file(tmp_path, "t.srt", format_labels("t.srt", cues))
    recording, _ = load_recording(tmp_path, transcript="t.srt")
    assert [(segment.speaker, segment.text) for segment in recording.segments] == expected_segments


@pytest.mark.parametrize(
    "template",
    [
        "{name}  0:0{second}\n{text}\n",
        "00:00:0{second} {name}\n{text}",
        "[00:0{second} - 00:09] [{name}]: {text}",
        "00:00:0{second} {name}: {text}",
        "{name} (00:0{second}): {text}",
    ],
)
@pytest.mark.parametrize("names", [("Speaker 1", "Speaker 2"), ("Ann Lee", "Bo Berg")])
def test_plain_text_timestamps_and_headings_are_not_words(template, names):
    turns = list(zip(names, ["go on", "we left at 10:30"], strict=True))
    content = "\n".join(template.format(name=name, second=index, text=text) for index, (name, text) in enumerate(turns))
    assert [(segment.speaker, segment.text) for segment in parse_plain_text(content)] == turns


def test_spoken_time_of_day_is_kept():
    assert join_text(parse_plain_text("10:30 is late\nAt 11:00\nwe left")) == "10:30 is late At 11:00 we left"


def test_total_row_is_not_a_speaker(tmp_path):
    write_text_file(tmp_path, "t.csv", format_labels("t.csv", ["INV", "Bo", "INV", "Bo"]) + "Total,3000,4000,\n")
    recording, _ = load_recording(tmp_path, turns="t.csv")
    assert (convert_to_seconds(recording.turns), len(recording.other_turns)) == (PARTICIPANT_TURNS, 1)


def test_several_elan_tiers_of_one_participant_require_a_tier_name(tmp_path):
    tiers = {"A": [(0, 1, "a boy")], "A-head": [(1, 2, "nod")]}
    write_text_file(tmp_path, "t.eaf", format_elan(tiers, dict.fromkeys(tiers, 'PARTICIPANT="p01"')))
    with pytest.raises(InputError, match="does not specify which"):
        load_recording(tmp_path, turns="t.eaf", speaker="p01")
    assert convert_to_seconds(load_recording(tmp_path, "A", turns="t.eaf")[0].turns) == [[0, 1]]


def test_point_labels_are_rejected(tmp_path):
    write_text_file(tmp_path, "t.txt", "0.1\t0.1\tINV\n1.0\t1.0\tPAR\n")
    with pytest.raises(InputError, match="only point labels"):
        load_recording(tmp_path, turns="t.txt")


def test_file_of_unknown_format_is_not_a_one_word_transcript(tmp_path):
    write_text_file(tmp_path, "t.trs", "<Trans/>")
    with pytest.raises(InputError, match="not a known annotation format"):
        load_recording(tmp_path, transcript="t.trs")


def test_chat_stress_and_yawn_marks_are_not_letters(tmp_path):
    write_text_file(tmp_path, "t.cha", format_chat([("PAR", 0, 1, "ba\u02c8na\u02ccna \u03aboh\u03ab")]))
    assert load_recording(tmp_path, transcript="t.cha")[0].text == "banana oh"


def test_aligner_placeholder_is_not_a_word(tmp_path):
    write_text_file(tmp_path, "t.TextGrid", format_textgrid({"words": list_intervals(["a", "[bracketed]", "boy"])}))
    assert load_recording(tmp_path, transcript="t.TextGrid")[0].text == "a boy"
