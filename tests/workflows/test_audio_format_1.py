"""An audio release and key written by version 0.2.0 stay usable."""

import pytest

from ausculta import InputError, attack_release, load_corpus, withdraw_speaker
from ausculta.protect.release.directory import read_description, validate_key_matches_release
from ausculta.protect.release.key import match_key_sources, read_key
from tests.stored_releases import AUDIO_FIXTURE, SOURCE_MANIFEST, copy_release, read_csv

RELEASE_DIRECTORY, KEY_PATH = AUDIO_FIXTURE / "release", AUDIO_FIXTURE / "key.csv"


def test_description_is_read():
    description = read_description(RELEASE_DIRECTORY)
    assert (description["format"], description["method"], description["settings"]) == (1, "prosody", {"blur": 1.0})


def test_release_loads_as_a_corpus_with_speakers_labels_and_turns():
    actual = sorted(
        (recording.speaker, recording.label, recording.turns is not None)
        for recording in load_corpus(RELEASE_DIRECTORY)
    )
    assert actual == [("p0b4e38c0ac422e05", "control", True)] * 2 + [("p44f895fd0a1d653b", "case", False)] * 2


def test_key_matches_the_source_audio():
    sources = match_key_sources(read_key(KEY_PATH), load_corpus(SOURCE_MANIFEST))
    assert [source.source for source in sources] == ["voice1-2.wav", "voice2-1.wav", "voice2-2.wav", "voice1-1.wav"]


def test_key_with_swapped_sources_is_rejected():
    first_row, second_row, *_ = read_key(KEY_PATH)
    with pytest.raises(InputError, match="have changed"):
        match_key_sources([{**first_row, "source": second_row["source"]}], load_corpus(SOURCE_MANIFEST))


def test_release_can_be_attacked(tiny_backbone, tmp_path):
    options = {"backbone": tiny_backbone, "recognisers": (), "quality": False}
    result = attack_release(SOURCE_MANIFEST, RELEASE_DIRECTORY, key=KEY_PATH, out=tmp_path, **options)
    assert result.voices.people_tried == 2


def test_speaker_can_be_withdrawn(tmp_path):
    release_directory, key_path = copy_release(tmp_path)
    withdraw_speaker(release_directory, "voice1", key=key_path, cache=tmp_path / "cache")
    validate_key_matches_release(release_directory, read_key(key_path))
    assert read_csv(key_path).to_numpy().tolist() == read_csv(KEY_PATH).query("speaker == 'voice2'").to_numpy().tolist()
    assert read_csv(release_directory / "manifest.csv")["path"].tolist() == read_csv(key_path)["released"].tolist()
    assert not list(release_directory.glob("turns/*"))
