"""Create `.venv` in this file's directory if necessary, then run Ausculta or its tests in it.

python3 run.py demo       # or any other ausculta command
python3 run.py test       # any further arguments go to pytest
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV_DIRECTORY = ROOT / ".venv"
VENV_PYTHON = VENV_DIRECTORY / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def build_module_command(*arguments: str) -> list[str]:
    """Return the command line for `python -m` with `arguments` in the virtual environment."""
    return [str(VENV_PYTHON), "-m", *arguments]


def install_packages(*requirements: str) -> None:
    """Install `requirements` into the virtual environment with pip."""
    subprocess.run(build_module_command("pip", "install", "--quiet", *requirements), check=True)


def install_cpu_torch() -> None:
    """Install the CPU build of PyTorch, because the default Linux build depends on gigabytes of CUDA libraries."""
    available_versions = subprocess.run(
        build_module_command("pip", "index", "versions", "torch"), capture_output=True, text=True
    ).stdout
    if latest_cpu_version := re.search(r"[\d.]+\+cpu", available_versions):
        install_packages(f"torch=={latest_cpu_version.group()}")
    else:  # uv can resolve PyTorch's index of CPU builds.
        install_packages("uv")
        subprocess.run(
            build_module_command("uv", "pip", "install", "-p", str(VENV_PYTHON), "--torch-backend=cpu", "torch"),
            check=True,
        )


def prepare_environment(extra: str) -> None:
    """Install the package with `extra`, such as "[dev]", unless `pyproject.toml` and `ROOT` are unchanged."""
    stamp_path = VENV_DIRECTORY / f"installed{extra}"
    expected_digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if stamp_path.exists() and stamp_path.read_text() == expected_digest:
        return
    print(f"Installing into {VENV_DIRECTORY}; this takes a few minutes, once.", file=sys.stderr)
    if not VENV_PYTHON.exists():
        venv.create(VENV_DIRECTORY, with_pip=True, symlinks=os.name != "nt")
    has_torch = subprocess.run(build_module_command("pip", "show", "torch"), capture_output=True).returncode == 0
    if sys.platform == "linux" and not has_torch and not shutil.which("nvidia-smi"):
        install_cpu_torch()
    install_packages("--editable", f"{ROOT}{extra}")
    stamp_path.write_text(expected_digest)


def main(arguments: list[str]) -> int:
    """Run pytest if the first of `arguments` is "test", otherwise `ausculta`, and return the exit code."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Ausculta needs Python 3.11 or newer.")
    is_test_run = arguments[:1] == ["test"]
    try:
        prepare_environment("[dev]" if is_test_run else "")
    except subprocess.CalledProcessError:
        sys.exit("The installation failed; the cause is above. Run this command again to resume.")
    if is_test_run:
        return subprocess.call(build_module_command("pytest", *arguments[1:]), cwd=ROOT)
    return subprocess.call(build_module_command("ausculta", *arguments))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
