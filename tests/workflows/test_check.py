"""`check_corpus` and the `check` command."""

import subprocess
import sys

import numpy as np
import pytest

from ausculta.audio.write import write_wav
from ausculta.features import acoustic
from ausculta.workflows.check import check_corpus
from tests.audio.media import generate_harmonic_signal, write_media_file
from tests.corpus.trees import SENTINEL_WORD, create_audio_files, format_pitt_transcript, write_text_file


@pytest.fixture(scope="module")
def corpus_directory(tmp_path_factory):
    """A corpus whose class `<script>` has 20 dB more noise than its class `cn`."""
    directory, rng = tmp_path_factory.mktemp("check") / "data", np.random.default_rng(0)
    for label, noise_std in (("<script>", 0.05), ("cn", 0.005)):
        (directory / label).mkdir(parents=True)
        for speaker_index in range(5):
            samples = generate_harmonic_signal(1) + rng.normal(0, noise_std, 16_000)
            write_wav(directory / label / f"{speaker_index}.wav", samples)
    return directory


@pytest.fixture(scope="module")
def check_result(corpus_directory):
    return check_corpus(corpus_directory, positive="<script>", cache=corpus_directory.with_name("cache"))


def test_check_detects_snr_difference_between_classes(check_result):
    controls, cases = check_result.cohort.query("measure == 'snr'").itertuples()
    assert controls.mean > cases.mean + 10
    assert cases.p < 0.01


def test_check_escapes_labels_in_html(check_result):
    assert "<script>" not in check_result._repr_html_()


def test_check_reads_measures_from_cache(check_result, corpus_directory, monkeypatch):
    monkeypatch.delattr(acoustic, "compute_acoustic_measures")
    actual = check_corpus(corpus_directory, positive="<script>", cache=corpus_directory.with_name("cache"))
    assert actual.cohort.equals(check_result.cohort)


def test_check_command_summarises_corpus_and_missing_annotations(corpus_directory, run_cli):
    original_contents = {path: path.read_bytes() for path in corpus_directory.rglob("*.wav")}
    cli_result = run_cli("check", corpus_directory)
    assert cli_result.exit_code == 0
    for expected in ("labelled folders", "cn (5)", "SRMR", "no `speaker`", "no speaker segmentation"):
        assert expected in cli_result.stdout
    assert "SRMR" not in run_cli("check", corpus_directory, "--no-measures").stdout
    assert {path: path.read_bytes() for path in corpus_directory.rglob("*.*")} == original_contents


def test_check_imports_no_model_library(corpus_directory):
    script = "import sys; from ausculta.workflows.check import *; check_corpus(sys.argv[1]); print(*sys.modules)"
    completed_process = subprocess.run(
        [sys.executable, "-c", script, corpus_directory], capture_output=True, text=True, check=True
    )
    assert {"scipy.fft", "torch", "transformers"} & set(completed_process.stdout.split()) == {"scipy.fft"}


def test_check_reports_split_leakage_without_quoting_transcripts(tmp_path, run_cli):
    create_audio_files(tmp_path, "a.wav", "b.wav")
    write_text_file(tmp_path, "a.cha", format_pitt_transcript())
    write_text_file(
        tmp_path, "manifest.csv", f"path,speaker,split,text\na.wav,p1,train,a.cha\nb.wav,p1,test,{SENTINEL_WORD}"
    )
    cli_result = run_cli("check", tmp_path)
    assert (cli_result.exit_code, "p1 is in both" in cli_result.stderr, "Recordings:  2" in cli_result.stdout) == (
        2,
        True,
        True,
    )
    assert SENTINEL_WORD not in cli_result.stdout + cli_result.stderr


def test_check_writes_manifest_even_if_validation_fails(tmp_path, run_cli):
    write_text_file(create_audio_files(tmp_path, "data/=ad/a.wav"), "data/cn/empty.wav", "")
    cli_result = run_cli("check", tmp_path / "data", "--write-manifest", tmp_path / "m.csv")
    assert (cli_result.exit_code, "empty.wav" in cli_result.stderr) == (2, True)
    assert (tmp_path / "m.csv").read_text() == "path,label,speaker\ndata/=ad/a.wav,'=ad,\ndata/cn/empty.wav,cn,\n"


def test_check_reports_every_file_with_non_finite_samples(tmp_path, run_cli):
    for name, non_finite_value in (("a.wav", np.nan), ("b.wav", np.inf)):
        write_media_file(tmp_path / name, np.r_[generate_harmonic_signal(), non_finite_value], codec="pcm_f32le")
    cli_result = run_cli("check", tmp_path)
    assert (cli_result.exit_code, cli_result.stderr.count("not numbers")) == (2, 2)
