"""No text that could be speech reaches an error, a chained exception, a note, a repr or a stream."""

import json

import pytest

from ausculta.core.errors import InputError
from ausculta.corpus.formats import read_annotations
from tests.corpus.annotation_files import WRITERS, format_textgrid, load_recording
from tests.corpus.trees import SENTINEL_WORD, write_text_file

pytestmark = pytest.mark.filterwarnings("error")


def format_exception_chain(error):
    return "" if error is None else repr(error) + format_exception_chain(error.__cause__ or error.__context__)


@pytest.mark.parametrize("name", WRITERS)
def test_speech_in_the_speaker_field_is_not_quoted(tmp_path, name):
    speakers = [f"{SENTINEL_WORD}a".title(), f"{SENTINEL_WORD}b".title()]
    write_text_file(tmp_path, name, WRITERS[name]([(speakers[0], 0, 1, "so"), (speakers[1], 1, 2, "yes")]))
    for option in (None, "absent"):
        with pytest.raises(InputError, match=r"2 name\(s\) not shown") as error_info:
            load_recording(tmp_path, option, turns=name)
        assert SENTINEL_WORD not in format_exception_chain(error_info.value).lower()


@pytest.mark.parametrize("name", WRITERS)
def test_corrupt_files_are_read_or_rejected_without_quoting(tmp_path, name, capfd, caplog):
    content = WRITERS[name]([("INV", 0, 1, SENTINEL_WORD), ("PAR", 1, 2, f"a {SENTINEL_WORD}")]).encode()
    lines = content.splitlines(keepends=True)
    variants = [content[:size] for size in range(0, len(content), 23)] + [content + b"\xe9"]
    variants += [
        b"".join([*lines[:index], SENTINEL_WORD.encode(), b"\n", *lines[index + 1 :]]) for index in range(len(lines))
    ]
    outputs = []
    for variant in variants:
        (tmp_path / name).write_bytes(variant)
        try:
            outputs.append(repr(read_annotations(tmp_path / name)))
        except InputError as error:
            outputs.append(format_exception_chain(error))
    assert SENTINEL_WORD not in "".join([*outputs, *capfd.readouterr(), caplog.text])


def test_tier_named_speaker_with_interviewer_tier_is_the_participant(tmp_path):
    tiers = {"Interviewer": [(0, 0.5, "go on")], "Speaker": [(0.5, 1, SENTINEL_WORD), (1, 2, f"a {SENTINEL_WORD}")]}
    write_text_file(tmp_path, "t.TextGrid", format_textgrid(tiers))
    recording, notes = load_recording(tmp_path, transcript="t.TextGrid")
    assert (recording.turns.tolist(), recording.text) == ([[8000, 32000]], f"go on {SENTINEL_WORD} a {SENTINEL_WORD}")
    assert SENTINEL_WORD not in notes + repr(recording) + repr(recording.segments)


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("transcript", f"I called it {SENTINEL_WORD}.txt"),
        ("text", f"{SENTINEL_WORD}.lab"),
        ("transcript", f"{SENTINEL_WORD} and/or " * 900 + "so.cha"),
        ("turns", f"a {SENTINEL_WORD}.txt"),
        ("regions", f"{SENTINEL_WORD}.so"),
    ],
    ids=["sentence", "word", "too-long-for-a-path", "turns", "regions"],
)
def test_speech_parsed_as_a_path_is_not_quoted(tmp_path, column, cell):
    with pytest.raises(InputError, match=f"a.wav: its `{column}` cell is parsed as a path") as error_info:
        load_recording(tmp_path, **{column: cell})
    assert SENTINEL_WORD not in format_exception_chain(error_info.value)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.eaf", SENTINEL_WORD, "not a valid ELAN"),
        ("t.eaf", f"<html>{SENTINEL_WORD}</html>", "not a valid ELAN"),
        ("t.vtt", SENTINEL_WORD, "not a valid WebVTT"),
        ("t.vtt", f"WEBVTT\n\n00:01.000 --> 00:02.000\nso\n\n00:03.000 -> 00:04.000\n{SENTINEL_WORD}", "line 6"),
        ("t.srt", SENTINEL_WORD, "not a valid SRT"),
        (
            "t.srt",
            f"1\n00:00:01,000 --> 00:00:02,000\nso\n\n2\n00:00:03,000 -> 00:00:04,000\n{SENTINEL_WORD}",
            "line 6",
        ),
        ("t.json", SENTINEL_WORD, "not valid JSON"),
        ("t.json", json.dumps({SENTINEL_WORD: 1}), "not Whisper"),
        ("t.json", json.dumps({"segments": [SENTINEL_WORD]}), "segment 1: needs"),
        ("t.json", json.dumps([{"start": SENTINEL_WORD, "end": 1, "text": ""}]), "not a number"),
        ("t.txt", f"0\t1\tso\n1\t2\tyes\n2\t{SENTINEL_WORD}", "line 3: is not an Audacity label"),
        ("t.cha", f"@Begin\n*PAR:\tso .\n*PAR {SENTINEL_WORD} .\n@End", "line 3"),
        ("t.txt", f"0.0;1.5;so\n1.5;2.0;{SENTINEL_WORD}", "separated by tabs"),
        ("t.txt", f"1\n00:00:01,000 --> 00:00:02,000\n{SENTINEL_WORD}", "has subtitle cues"),
        ("t.docx", SENTINEL_WORD, "not a known annotation format"),
    ],
)
def test_malformed_transcript_names_its_cause(tmp_path, name, content, cause):
    write_text_file(tmp_path, name, content)
    with pytest.raises(InputError, match=cause) as error_info:
        load_recording(tmp_path, transcript=name)
    assert SENTINEL_WORD not in format_exception_chain(error_info.value)
