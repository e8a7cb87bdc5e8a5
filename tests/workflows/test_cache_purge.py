"""`withdraw` deletes the speaker's cache entries and keeps those of other speakers."""

import hashlib
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from ausculta import extract_features, load_corpus, withdraw_speaker
from ausculta.runtime.digest import EXCLUDE_FROM_DIGEST
from ausculta.runtime.provenance import trace_provenance
from ausculta.runtime.temporary_directory import PrivateTemporaryDirectory
from tests.stored_releases import AUDIO_FIXTURE, SOURCE_MANIFEST, copy_release, read_csv


@dataclass(frozen=True)
class TranscribeBatchTask:
    paths: tuple[Path, ...] = field(metadata=EXCLUDE_FROM_DIGEST)
    digests: tuple[str, ...]
    weights: np.ndarray | None = None
    secret: str = field(default="f" * 64, repr=False)

    def run(self):
        return {"text": np.frombuffer(b"blue moon", np.uint8)}


def create_task(*paths, **options):
    return TranscribeBatchTask(paths, tuple(next(iter(load_corpus(path))).info.digest for path in paths), **options)


def get_source_path(name):
    return SOURCE_MANIFEST.with_name(f"{name}.wav")


def get_released_path(name):
    return (
        AUDIO_FIXTURE / "release" / read_csv(AUDIO_FIXTURE / "key.csv").set_index("source")["released"][f"{name}.wav"]
    )


@pytest.fixture
def count_surviving_entries(runner, tmp_path):
    """Cache the results of the given tasks, withdraw `voice1`, and count the entries."""

    def count_entries(*tasks):
        runner.run(tasks, "Transcribing")
        release_directory, key_path = copy_release(tmp_path)
        withdraw_speaker(release_directory, "voice1", key=key_path, cache=tmp_path / "cache")
        return len(list(runner.cache.list_entries()))

    return count_entries


@pytest.mark.parametrize("get_path", [get_source_path, get_released_path])
@pytest.mark.parametrize(("names", "expected"), [(["voice1-1"], 0), (["voice2-1"], 1), (["voice2-1", "voice1-2"], 0)])
def test_entry_is_deleted_if_any_input_belongs_to_speaker(count_surviving_entries, get_path, names, expected):
    assert count_surviving_entries(create_task(*map(get_path, names))) == expected


@pytest.mark.parametrize("get_path", [get_source_path, get_released_path])
def test_renamed_copy_is_matched_by_digest(count_surviving_entries, tmp_path, get_path):
    task = create_task(shutil.copy(get_path("voice1-1"), tmp_path / "renamed.wav"))
    task.paths[0].unlink()
    assert count_surviving_entries(task) == 0


def test_converted_copy_is_matched_by_file_name(count_surviving_entries):
    assert count_surviving_entries(TranscribeBatchTask((Path("voice1-1.mp3"),), ("0" * 64,))) == 0


def test_entry_of_temporary_copy_is_deleted(count_surviving_entries):
    temporary_directory = PrivateTemporaryDirectory()
    assert count_surviving_entries(TranscribeBatchTask((temporary_directory.path / "half.wav",), ("0" * 64,))) == 0


def test_entry_that_depends_on_fitted_weights_is_deleted(count_surviving_entries):
    assert count_surviving_entries(create_task(get_source_path("voice2-1"), weights=np.ones(3))) == 0


@pytest.mark.parametrize("task", [TranscribeBatchTask((), ()), TranscribeBatchTask((Path("other.wav"),), ())])
def test_entry_of_unknown_provenance_is_deleted(count_surviving_entries, task):
    assert count_surviving_entries(task) == 0


def test_untagged_entry_of_version_0_2_is_deleted(count_surviving_entries, runner):
    payload, cache_key = safetensors.numpy.save({"text": np.zeros(3, np.uint8)}), "a" * 64
    (runner.cache.directory / cache_key).write_bytes(hashlib.sha256(cache_key.encode() + payload).digest() + payload)
    assert count_surviving_entries() == 0


def test_provenance_excludes_task_secret():
    task = create_task(get_source_path("voice1-1"))
    assert trace_provenance(task).audio_digests == task.digests


def test_withdraw_command_keeps_only_entries_of_other_speakers(run_cli, tmp_path):
    def list_entries(cache_name):
        return {path.name for path in (tmp_path / cache_name).glob("*/*")}

    source_directory = shutil.copytree(SOURCE_MANIFEST.parent, tmp_path / "sources")
    extract_features(source_directory / "manifest.csv", cache=tmp_path / "both")
    read_csv(SOURCE_MANIFEST).query("speaker == 'voice2'").to_csv(source_directory / "voice2.csv", index=False)
    extract_features(source_directory / "voice2.csv", cache=tmp_path / "voice2")
    shutil.rmtree(source_directory)
    expected_count = len(list_entries("both") - list_entries("voice2"))
    release_directory, key_path = copy_release(tmp_path)
    cli_result = run_cli("withdraw", release_directory, "voice1", "--key", key_path, "--cache", tmp_path / "both")
    assert expected_count > 0
    assert f"Deleted {expected_count} cache entries" in cli_result.stdout
    assert list_entries("both") == list_entries("voice2")
