"""Record the outputs of every command on small inputs, and compare two such records.

    python -m benchmarks.golden record DATA WORK_DIRECTORY NAME [CASE_PREFIX]...
    python -m benchmarks.golden compare WORK_DIRECTORY NAME NAME

Record before and after a refactoring, with the same WORK_DIRECTORY. DATA contains the open recordings. Tables, JSON,
weights and audio are compared; prose and figures are not. The CPU time of each command is also printed.
"""

import contextlib
import hashlib
import json
import os
import secrets
import shutil
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import safetensors.numpy

from ausculta.audio.decode import read_audio
from ausculta.audio.write import write_wav
from ausculta.cli.main import main as run_cli
from tests.cohorts import write_confounded_cohort, write_degradation_sources
from tests.reference_models import save_random_model

COHORT_MANIFEST = "inputs/cohort/manifest.csv"
SPEECH_MANIFEST = "inputs/speech/manifest.csv"
BACKBONE_OPTION = "--backbone inputs/backbone"
LIBRARY_OPTIONS = "--noise inputs/noise --rooms inputs/rooms"
COMMANDS = {
    "check": f"check {SPEECH_MANIFEST} --write-manifest out/check.csv",
    "features": f"features {SPEECH_MANIFEST} -o out/features.csv {BACKBONE_OPTION} --kind prosody --kind acoustic "
    "--kind speaker --kind encoder",
    "audit": f"audit {COHORT_MANIFEST} -o out/audit --positive case {BACKBONE_OPTION} {LIBRARY_OPTIONS} --factor mp3 "
    "--factor protect:prosody",
    "detector-train": f"train {COHORT_MANIFEST} -o out/detector --positive case {BACKBONE_OPTION} {LIBRARY_OPTIONS}",
    "detector-predict": f"predict out/detector {COHORT_MANIFEST} -o out/detector-predictions.csv",
    "detector-audit": f"audit {COHORT_MANIFEST} -o out/detector-audit --positive case --detector out/detector --split "
    "test --save-predictions",
    "audio-protect": f"protect {SPEECH_MANIFEST} -o out/audio-release --key out/audio-key.csv",
    "audio-attack": f"attack {SPEECH_MANIFEST} out/audio-release --key out/audio-key.csv -o out/audio-attack "
    f"{BACKBONE_OPTION} --no-words",
    "audio-withdraw": "withdraw out/audio-release speaker0 --key out/audio-key.csv --cache unused-cache",
    "vectors-protect": f"protect {SPEECH_MANIFEST} -o out/vectors-release --key out/vectors-key.csv --features "
    "--accept-leak --method adversarial --set epochs=5 --protector out/vectors-protector",
    "vectors-attack": f"attack {SPEECH_MANIFEST} out/vectors-release --key out/vectors-key.csv -o out/vectors-attack "
    "--protector out/vectors-protector",
    "compare": f"compare {SPEECH_MANIFEST} -o out/compare --method timing --method mcadams --method shuffle-random "
    f"{BACKBONE_OPTION} --recogniser openai/whisper-tiny --word-seconds 24",
}
VOLATILE_JSON_KEYS = {"versions", "files", "checksum", "ausculta"}


def write_inputs(data_directory, input_directory):
    """Write a random backbone, a synthetic cohort, and 2.5 s excerpts of ten speakers, some with turns."""
    for name in ("cohort", "speech"):
        (input_directory / name).mkdir(parents=True)
    save_random_model(input_directory / "backbone")
    write_confounded_cohort(input_directory / "cohort", speaker_count=22)
    write_degradation_sources(input_directory)
    (input_directory / "speech/turns.csv").write_text("speaker,begin,end\nINV,0,400\nPAR,400,2500\n")
    source_table = pd.read_csv(data_directory / "librispeech/manifest.csv").groupby("speaker").head(2).head(20)
    rows = []
    for index, (path, text) in enumerate(zip(source_table["path"], source_table["text"], strict=True)):
        write_wav(input_directory / f"speech/{index}.wav", read_audio(data_directory / "librispeech" / path)[:40_000])
        turns = "turns.csv" if index % 5 == 0 else ""
        rows.append((f"{index}.wav", f"speaker{index // 2}", ("control", "case")[index // 2 % 2], text, turns))
    manifest = pd.DataFrame(rows, columns=["path", "speaker", "label", "text", "turns"])
    manifest.to_csv(input_directory / "speech/manifest.csv", index=False)


def record_outputs(data_directory, work_directory, name, *case_prefixes):
    """Run the commands that match `case_prefixes`, or all, and store their outputs in `work_directory / name`."""
    data_directory, work_directory = Path(data_directory).resolve(), Path(work_directory).resolve()
    if not (work_directory / "inputs").exists():
        write_inputs(data_directory, work_directory / "inputs")
    os.chdir(work_directory)
    for directory in ("out", "cache", name):
        shutil.rmtree(directory, ignore_errors=True)
    Path("out").mkdir()
    os.environ.update(AUSCULTA_CACHE=str(work_directory / "cache"), AUSCULTA_DATA_DIR=str(work_directory / "cache"))
    generate_token = secrets.token_hex
    # A release's secret has 32 bytes, and no option fixes it.
    with mock.patch.object(secrets, "token_hex", lambda size: "01" * size if size == 32 else generate_token(size)):
        for case, command in COMMANDS.items():
            if case.startswith(case_prefixes or ""):
                start_seconds = time.process_time()
                with open(f"out/{case}.log", "w") as log, contextlib.redirect_stdout(log):
                    exit_code = run_command(command)
                print(f"{case}: exit code {exit_code}, {time.process_time() - start_seconds:.1f} CPU s", flush=True)
    Path("out").rename(name)


def run_command(command):
    """Run the `ausculta` command line `command` in this process, and return its exit code."""
    try:
        run_cli([*command.split(), "--quiet"])
    except SystemExit as exit_request:
        return exit_request.code


def flatten_json(value, prefix=""):
    """Return the leaves of `value` by path, excluding `VOLATILE_JSON_KEYS`."""
    if not isinstance(value, dict | list):
        return {prefix: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {
        path: leaf
        for key, item in items
        if key not in VOLATILE_JSON_KEYS
        for path, leaf in flatten_json(item, f"{prefix}/{key}").items()
    }


def read_values(path):
    """Return the file's comparable values by name."""
    if path.suffix == ".csv":
        return {column: values.to_numpy() for column, values in pd.read_csv(path).items()}
    if path.suffix == ".json":
        return flatten_json(json.loads(path.read_bytes()))
    if path.suffix == ".safetensors":
        return safetensors.numpy.load_file(path)
    return {"content": hashlib.sha256(path.read_bytes()).hexdigest()} if path.suffix in (".wav", ".rttm") else {}


def is_equivalent(first, second):
    """Return whether the values are equal, within a numeric tolerance and ignoring strings of five or more words."""
    first, second = np.asarray(first), np.asarray(second)
    if first.shape != second.shape:
        return False
    if first.dtype.kind in "fiub" and second.dtype.kind in "fiub":
        return np.allclose(first, second, rtol=1e-6, atol=1e-9, equal_nan=True)

    def mask_prose(values):
        return ["prose" if str(value).count(" ") >= 4 else str(value) for value in values.ravel()]

    return mask_prose(first) == mask_prose(second)


def compare_outputs(work_directory, first_name, second_name):
    """Print the differences between two records, and exit with code 1 if there are any."""
    roots = [Path(work_directory) / name for name in (first_name, second_name)]
    first_paths, second_paths = ({path.relative_to(root) for path in root.rglob("*.*")} for root in roots)
    differences = [f"{path}: in one recording only" for path in first_paths ^ second_paths]
    for path in first_paths & second_paths:
        first, second = (read_values(root / path) for root in roots)
        if names := [name for name in first | second if not is_equivalent(first.get(name, []), second.get(name, []))]:
            differences.append(f"{path}: {', '.join(names[:8])}")
    print(*sorted(differences), f"{len(differences)} of {len(first_paths | second_paths)} files differ", sep="\n")
    sys.exit(bool(differences))


if __name__ == "__main__":
    {"record": record_outputs, "compare": compare_outputs}[sys.argv[1]](*sys.argv[2:])
