"""The examples in docs/plugins.md, installed as a distribution and used through the commands."""

import importlib
import os
import re
import subprocess
import sys
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ausculta import InputError, testing
from ausculta.attack.speaker.base import ATTACKERS, AttackInputs
from ausculta.attack.speaker.trials import Trials
from ausculta.attack.speaker.verification import run_verification_attacks, select_verification_rows
from ausculta.attack.verdict import decide_speaker_verdict
from ausculta.audio import intervals
from ausculta.audio.decode import read_audio
from ausculta.audio.degradation import DEGRADATIONS
from ausculta.audio.write import write_wav
from ausculta.core.registry import find_plugins
from ausculta.corpus.discover import LAYOUTS
from ausculta.corpus.load import load_corpus
from ausculta.features.base import EXTRACTORS
from ausculta.features.voices import PAUSE_FEATURES, PRESERVED_FEATURES, PROSODY, SPEAKER_EMBEDDING
from ausculta.protect.apply import ProtectAudioTask
from ausculta.protect.audio.prosody import Prosody
from ausculta.protect.base import AUDIO_PROTECTIONS, create_audio_protection
from ausculta.protect.features.pipeline import FEATURE_PROTECTIONS, ProtectionPipeline
from ausculta.runtime.processes import open_process_runner
from ausculta.runtime.versions import compute_plugin_digest, compute_task_key
from ausculta.workflows.factors import build_optional_conditions
from ausculta.workflows.protect import validate_privacy_claims
from tests.voices import synthesise_tones

PAGE = (Path(__file__).parents[1] / "docs/plugins.md").read_text(encoding="utf-8")
PROJECT = tomllib.loads(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])["project"]


def clear_plugin_caches():
    importlib.invalidate_caches()
    find_plugins.cache_clear()
    compute_plugin_digest.cache_clear()


def install_distribution(site_directory, entry_points, name="other", version="2.5"):
    dist_info = site_directory / f"{name.replace('-', '_')}.dist-info"
    dist_info.mkdir(exist_ok=True)
    (dist_info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    sections = [
        f"[{group}]\n" + "".join(f"{key} = {value}\n" for key, value in entries.items())
        for group, entries in entry_points.items()
    ]
    (dist_info / "entry_points.txt").write_text("".join(sections))
    os.utime(site_directory, (0, len(list(site_directory.iterdir()))))  # importlib.metadata caches by mtime.
    clear_plugin_caches()


@pytest.fixture
def site_directory(tmp_path, monkeypatch):
    """A directory on `sys.path` in which the page's package is installed."""
    directory = tmp_path / "site"
    (directory / "my_lab").mkdir(parents=True)
    (directory / "my_lab/__init__.py").touch()
    for path, source in re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        (directory / path).write_text(source)
    monkeypatch.syspath_prepend(directory)
    install_distribution(directory, PROJECT["entry-points"], PROJECT["name"], PROJECT["version"])
    yield directory
    for module in [name for name in sys.modules if name.partition(".")[0] == "my_lab"]:
        del sys.modules[module]
    clear_plugin_caches()


@pytest.fixture
def corpus_directory(tmp_path):
    directory = tmp_path / "data"
    directory.mkdir()
    for name, f0_hz in (("clinic_case_1", 120), ("clinic_control_2", 200)):
        write_wav(directory / f"{name}.wav", synthesise_tones((1, f0_hz), (0.5, 0), (1, f0_hz)))
    return directory


@pytest.fixture
def run_protect(run_cli, corpus_directory, tmp_path):
    return lambda *options: run_cli(
        "protect", corpus_directory, "-o", tmp_path / "release", "--key", tmp_path / "key.csv", *options
    )


@pytest.mark.usefixtures("site_directory")
class TestExamplePackage:
    def test_examples_pass_contract_checks(self, corpus_directory):
        importlib.import_module("my_lab.contracts").test_contracts()
        testing.check_feature_protection(FEATURE_PROTECTIONS["pauses"]())
        testing.check_extractor(EXTRACTORS["peak"])
        testing.check_layout(LAYOUTS["clinic"], corpus_directory)

    def test_degradation_is_an_audit_factor(self):
        (hum,), clean_signal = build_optional_conditions(["hum"], [2], "cpu"), synthesise_tones((1, 200))
        added_signal = hum.apply(clean_signal, intervals.merge_spans([]), np.random.default_rng(0)) - clean_signal
        assert clean_signal.var() / added_signal.var() == pytest.approx(10, rel=0.001)

    def test_protection_is_listed_with_its_settings(self, run_cli):
        assert "--set gain=0.5" in run_cli("protect", "--list-methods").stdout

    @pytest.mark.parametrize("options", [("--method", "quieter"), ("--features", "--method", "pauses")])
    def test_undeclared_capability_requires_accept_leak(self, run_protect, tmp_path, options):
        assert "--accept-leak" in run_protect(*options).stderr
        assert not (tmp_path / "release").exists()

    def test_audio_protection_writes_a_release(self, run_protect, tmp_path):
        assert run_protect("--method", "quieter", "--accept-leak", "--set", "gain=0.1").exit_code == 0
        peak = np.abs(read_audio(next((tmp_path / "release").rglob("*.wav")))).max()
        assert peak == pytest.approx(0.026, abs=0.001)
        assert "THE WORDS" in (tmp_path / "release/README.txt").read_text()

    def test_feature_protection_writes_a_release(self, run_protect, tmp_path):
        assert run_protect("--features", "--method", "pauses", "--accept-leak").exit_code == 0
        assert list(pd.read_csv(tmp_path / "release/features.csv")) == ["id", "pause_share"]

    def test_feature_protection_that_omits_hides_words_requires_accept_leak(self, run_protect, monkeypatch):
        monkeypatch.delattr(FEATURE_PROTECTIONS["pauses"], "hides_words")
        monkeypatch.setattr(FEATURE_PROTECTIONS["pauses"], "hides_voice", True, raising=False)
        assert "does not hide the words" in run_protect("--features", "--method", "pauses").stderr

    def test_attacker_decides_the_verdict(self):
        rng, speaker_ids = np.random.default_rng(0), np.arange(24).repeat(2)
        original = {
            feature_set: rng.normal(size=(24, 4))[speaker_ids]
            for feature_set in (SPEAKER_EMBEDDING, PRESERVED_FEATURES, PAUSE_FEATURES, PROSODY)
        }
        released = original | {
            feature_set: rng.normal(size=(48, 4))
            for feature_set in (SPEAKER_EMBEDDING, PRESERVED_FEATURES, PAUSE_FEATURES)
        }
        table = select_verification_rows(
            run_verification_attacks(AttackInputs(original, released, released, Trials.from_speakers(speaker_ids)))
        )
        assert decide_speaker_verdict(table, 24).level == "exposed"
        error_rates = table.set_index("attacker")["protected"]
        assert error_rates["by-prosody"] == 0 < error_rates["ignorant"]

    def test_extractor_is_a_feature_kind(self, run_cli, corpus_directory, tmp_path):
        assert run_cli("features", corpus_directory, "-o", tmp_path / "features.csv", "--kind", "peak").exit_code == 0
        assert pd.read_csv(tmp_path / "features.csv")["peak"].tolist() == pytest.approx([0.26, 0.26], abs=0.001)

    def test_layout_is_discovered(self, corpus_directory):
        corpus = load_corpus(corpus_directory)
        assert corpus.layout == "Memory clinic"
        assert {(recording.label, recording.speaker) for recording in corpus} == {("case", "1"), ("control", "2")}

    def test_protection_runs_in_a_worker_process(self, corpus_directory, runner):
        task = ProtectAudioTask.from_recording(
            create_audio_protection("quieter"), load_corpus(corpus_directory).recordings[0], "secret"
        )
        with open_process_runner(replace(runner, worker_count=2)) as process_runner:
            (result,) = process_runner.run([task], "Protecting")
        assert np.array_equal(result["wav"], task.run()["wav"])


def test_plugin_version_changes_only_the_keys_of_its_tasks(site_directory):
    tasks = [(DEGRADATIONS["hum"](1),), (DEGRADATIONS["gain"](1),)]
    keys_before = list(map(compute_task_key, tasks))
    install_distribution(site_directory, PROJECT["entry-points"], PROJECT["name"], "1.1")
    assert [compute_task_key(task) == key for task, key in zip(tasks, keys_before, strict=True)] == [False, True]


def test_plugin_source_changes_the_cache_key(site_directory):
    key_before = compute_task_key(DEGRADATIONS["hum"](1))
    (site_directory / "my_lab/hum.py").write_text("# Edited.")
    clear_plugin_caches()
    assert compute_task_key(DEGRADATIONS["hum"](1)) != key_before


def test_plugin_class_with_builtin_class_name_has_distinct_cache_key(site_directory):
    plugin_class = dataclass(frozen=True)(type("Gain", (), {"__annotations__": {"level": int}}))
    assert compute_task_key(plugin_class(1)) != compute_task_key(DEGRADATIONS["gain"](1))


@pytest.mark.parametrize(("name", "first_provider"), [("prosody", "ausculta"), ("quieter", "my-lab 1.0")])
def test_duplicate_name_is_rejected(site_directory, name, first_provider):
    install_distribution(site_directory, {"ausculta.audio_protections": {name: "my_lab.quieter:Quieter"}})
    with pytest.raises(InputError, match="registered by both") as error_info:
        create_audio_protection(name)
    assert first_provider in str(error_info.value) and "other 2.5" in str(error_info.value)


def test_audio_protection_cannot_shadow_a_feature_protection(site_directory):
    install_distribution(site_directory, {"ausculta.audio_protections": {"timing": "my_lab.quieter:Quieter"}})
    with pytest.raises(InputError, match="registered in both"):
        ProtectionPipeline.from_string("timing")


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("my_lab.absent:Method", "No module named 'my_lab.absent'"),
        ("my_lab.quieter:Absent", "has no attribute 'Absent'"),
        ("my_lab.quieter:Quieter", "declares 'quieter'"),
    ],
)
def test_load_failure_names_plugin_and_cause(site_directory, run_protect, target, cause):
    install_distribution(site_directory, {"ausculta.audio_protections": {"broken": target}})
    message = " ".join(run_protect("--method", "broken").stderr.split())
    assert "'broken'" in message and "other 2.5" in message and cause in message


def test_broken_plugin_does_not_block_a_builtin(site_directory):
    install_distribution(site_directory, {"ausculta.audio_protections": {"broken": "my_lab.absent:Method"}})
    assert AUDIO_PROTECTIONS["prosody"] is Prosody


def test_reserved_attacker_name_is_rejected(site_directory, monkeypatch):
    monkeypatch.setattr(ATTACKERS["by-prosody"], "name", "floor")
    install_distribution(site_directory, {"ausculta.attackers": {"floor": "my_lab.by_prosody:ByProsody"}})
    with pytest.raises(InputError, match="'floor' is reserved"):
        ATTACKERS["floor"]


@pytest.mark.parametrize("attributes", [{}, {"hides_words": "no", "hides_voice": lambda self: False}])
def test_inherited_or_truthy_claim_does_not_pass_the_leak_check(attributes):
    with pytest.raises(InputError, match="does not hide the words or the voice"):
        validate_privacy_claims(type("Derived", (Prosody,), attributes)())


def test_help_imports_no_plugin(site_directory):
    (site_directory / "my_lab/__init__.py").write_text("print('plugin imported')")
    command = [sys.executable, "-m", "ausculta", "protect", "--help"]
    output = subprocess.run(command, cwd=site_directory, capture_output=True, check=True).stdout
    assert b"Usage" in output and b"plugin imported" not in output
