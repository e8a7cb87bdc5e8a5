"""Fault tolerance of the commands (worker loss, signals, a full disk, no network), their help and `--config`."""

import errno
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from ausculta import InputError, audit_corpus, extract_features
from ausculta.models.pretrained import MODELS_VARIABLE
from ausculta.runtime.progress import NullProgress


def compute_file_digests(directory, pattern="*"):
    return {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in directory.glob(pattern) if path.is_file()
    }


@pytest.fixture(scope="module", autouse=True)
def _assert_recordings_unchanged(confounded_manifest):
    expected_digests = compute_file_digests(confounded_manifest.parent)
    yield
    assert compute_file_digests(confounded_manifest.parent) == expected_digests


@pytest.fixture(scope="module")
def audit_arguments(confounded_manifest, tiny_backbone):
    return ["audit", confounded_manifest, "--positive", "case", "--backbone", tiny_backbone, "--no-harden"]


@pytest.fixture(scope="module")
def baseline_result(confounded_manifest, tiny_backbone, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("baseline")
    return audit_corpus(
        confounded_manifest,
        output_directory,
        positive="case",
        backbones=[tiny_backbone],
        harden=False,
        cache=output_directory / "cache",
    )


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_audit_resumes_after_sigint_and_sigkill_with_identical_tables(
    run_cli, audit_arguments, baseline_result, tmp_path
):
    audit_arguments = [*audit_arguments, "-o", tmp_path / "out", "--cache", tmp_path]
    for signal_number, min_entry_count in ((signal.SIGINT, 100), (signal.SIGKILL, 400)):
        process = subprocess.Popen(
            [sys.executable, "-m", "ausculta", *audit_arguments],
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # Background jobs ignore SIGINT.
        )
        while process.poll() is None and len(list(tmp_path.glob("ausculta-entries/*"))) < min_entry_count:
            time.sleep(0.05)
        process.send_signal(signal_number)
        stderr = process.communicate()[1]
        assert process.returncode == (130 if signal_number == signal.SIGINT else -signal_number)
        assert "Traceback" not in stderr
        assert ("Interrupted" in stderr) == (signal_number == signal.SIGINT)
    assert run_cli(*audit_arguments).exit_code == 0
    assert compute_file_digests(tmp_path / "out" / "tables") == compute_file_digests(
        baseline_result.report.parent / "tables"
    )


def test_full_disk_is_reported_and_preserves_previous_report(
    run_cli, audit_arguments, baseline_result, tmp_path, monkeypatch
):
    output_directory = shutil.copytree(baseline_result.report.parent, tmp_path / "out")
    expected_digests, original_write_text = (
        (compute_file_digests(output_directory), compute_file_digests(output_directory / "tables")),
        Path.write_text,
    )

    def write_text_to_full_disk(path, text, **options):
        if "<html" in text:
            original_write_text(path, text[:10], **options)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return original_write_text(path, text, **options)

    monkeypatch.setattr(Path, "write_text", write_text_to_full_disk)
    cli_result = run_cli(
        *audit_arguments,
        "--negative",
        "control",
        "--score",
        "mmse",
        "--seed",
        1,
        "-o",
        output_directory,
        "--cache",
        output_directory / "cache",
    )
    assert (cli_result.exit_code, "No space left" in cli_result.stderr) == (1, True)
    assert (
        compute_file_digests(output_directory),
        compute_file_digests(output_directory / "tables"),
    ) == expected_digests


def test_unwritable_output_directory_is_rejected_before_computation(
    run_cli, audit_arguments, confounded_manifest, tmp_path
):
    cli_result = run_cli(*audit_arguments, "-o", confounded_manifest / "out", "--cache", tmp_path / "cache")
    assert (cli_result.exit_code, "Cannot write to" in cli_result.stderr, (tmp_path / "cache").exists()) == (
        2,
        True,
        False,
    )


def test_cluster_gives_identical_tables_after_worker_loss(
    confounded_manifest, tiny_backbone, baseline_result, tmp_path
):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        worker_pids_to_kill = [min(client.run(os.getpid).values())]

        class WorkerKillingProgress(NullProgress):
            def step(self, stage, done, total):
                if stage.startswith("Encoding degraded") and done == 10 and worker_pids_to_kill:
                    os.kill(worker_pids_to_kill.pop(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)

        options = {
            "backbones": [tiny_backbone],
            "harden": False,
            "cache": tmp_path,
            "progress": WorkerKillingProgress(),
        }
        result = audit_corpus(confounded_manifest, positive="case", scheduler=cluster.scheduler_address, **options)
    assert not worker_pids_to_kill
    for name, table in baseline_result.tables.items():
        pd.testing.assert_frame_equal(result.tables[name], table)


def test_tls_cluster_resolves_relative_audio_and_model_paths(confounded_manifest, tiny_backbone, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    import dask

    security, tls_config = distributed.Security.temporary(), {}
    for name, text in (
        ("ca-file", security.tls_ca_file),
        ("cert", security.tls_client_cert),
        ("key", security.tls_client_key),
    ):
        (tmp_path / name).write_text(text)
        tls_config["distributed.comm.tls." + ("" if name == "ca-file" else "client.") + name] = str(tmp_path / name)
    options = {"kinds": ["prosody", "encoder"], "backbone": "model"}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, security=security
    ) as cluster:
        monkeypatch.chdir(tmp_path)
        shutil.copytree(tiny_backbone, "model")
        shutil.copy(confounded_manifest.with_name("p0-0.wav"), "one.wav")
        assert cluster.scheduler_address.startswith("tls://")
        with pytest.raises(InputError, match="certificates"):
            extract_features("one.wav", scheduler=cluster.scheduler_address, cache="remote", **options)
        remote_result = extract_features("one.wav", scheduler=cluster, cache="remote", **options)
        with dask.config.set(tls_config):
            assert extract_features(
                "one.wav", scheduler=cluster.scheduler_address, cache="other", **options
            ).table.equals(remote_result.table)
    pd.testing.assert_frame_equal(
        remote_result.table, extract_features("one.wav", cache="local", **options).table, atol=1e-5
    )


def test_missing_extra_error_includes_install_command(run_cli, confounded_manifest, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    cli_result = run_cli("check", confounded_manifest, "--scheduler", "tcp://127.0.0.1:8786")
    assert (cli_result.exit_code, 'pip install "ausculta[cluster]"' in cli_result.stderr) == (2, True)


def test_offline_model_directory_opens_no_connection(
    run_cli, confounded_manifest, tiny_backbone, tmp_path, monkeypatch
):
    def fail_on_connection(*_, **__):
        pytest.fail("a connection was opened")

    shutil.copytree(tiny_backbone, tmp_path / "models" / "lab" / "tiny")
    monkeypatch.setenv(MODELS_VARIABLE, str(tmp_path / "models"))
    monkeypatch.setattr(socket.socket, "connect", fail_on_connection)
    monkeypatch.setattr(socket, "getaddrinfo", fail_on_connection)
    train_arguments = ["train", confounded_manifest, "--positive", "case", "--no-harden", "--layer", 1]
    assert run_cli(*train_arguments, "--backbone", "lab/tiny", "-o", tmp_path / "detector").exit_code == 0
    assert run_cli("predict", tmp_path / "detector", confounded_manifest, "-o", tmp_path / "p.csv").exit_code == 0
    cli_result = run_cli(*train_arguments, "--backbone", "lab/absent", "-o", tmp_path / "other")
    assert (cli_result.exit_code, "ausculta fetch" in cli_result.stderr) == (2, True)


@pytest.fixture(scope="module")
def help_lines():
    """The lines of `ausculta --help`, followed by one line that lists the imported modules."""
    script = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import ausculta.__main__"
    return subprocess.check_output([sys.executable, "-c", script, "--help"], text=True).splitlines()


def test_help_imports_no_numerical_library(help_lines):
    assert not {"numpy", "pandas", "torch"} & set(help_lines[-1].split())


def test_help_of_every_command_has_example(run_cli, help_lines):
    command_names = [line.split()[0] for line in help_lines[help_lines.index("Commands:") + 1 : -1]]
    assert len(command_names) >= 12
    for name in command_names:
        assert f"ausculta {name}" in " ".join(run_cli(name, "--help").stdout.partition("Example")[2].split())


@pytest.fixture
def config_path(tmp_path):
    return tmp_path / "study.toml"


def test_config_file_sets_option_defaults(run_cli, confounded_manifest, config_path, tmp_path):
    config_path.write_text('quiet = true\n[audit]\npositive = "nobody"\nbackbone = "x"\n')
    cli_result = run_cli("audit", confounded_manifest, "-o", tmp_path, "--config", config_path)
    assert "--positive nobody is not a label" in cli_result.stderr


def test_config_file_may_set_option_of_other_command(run_cli, confounded_manifest, config_path):
    config_path.write_text("seed = 1\nmeasures = false\n")  # `check` has no `--seed`.
    assert run_cli("check", confounded_manifest, "--config", config_path).exit_code == 0


def test_config_file_rejects_list_for_scalar_option(run_cli, confounded_manifest, config_path, tmp_path):
    config_path.write_text('backbone = ["a", "b"]\n')
    assert "takes one backbone" in run_cli("train", confounded_manifest, "-o", tmp_path, "--config", config_path).stderr


def test_config_file_rejects_unknown_command(run_cli, confounded_manifest, config_path):
    config_path.write_text("[audt]\nseed = 1\n")
    assert "no command 'audt'" in run_cli("check", confounded_manifest, "--config", config_path).stderr


def test_config_file_rejects_unknown_option(run_cli, confounded_manifest, config_path, tmp_path):
    config_path.write_text("max_second = 6\n")
    assert (
        "no option 'max_second'"
        in run_cli("audit", confounded_manifest, "-o", tmp_path, "--config", config_path).stderr
    )
