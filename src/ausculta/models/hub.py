"""Complete model snapshots from the Hugging Face Hub.

Other programs share the Hub's cache and download only the files that they need, so a cached snapshot is verified
against the repository's file list. That list is stored, so later runs need no network.
"""

import json
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import platformdirs

from ausculta.core.errors import InputError
from ausculta.runtime.atomic_io import write_json

MODELS_VARIABLE = "AUSCULTA_MODELS"

_CONFIG_PATTERNS = ("*.json", "*.txt", "*.yaml")
_WEIGHT_PATTERNS_BY_PREFERENCE = (("model*.safetensors",), ("pytorch_model*.bin", "*.ckpt"))
_TIMEOUT_SECONDS = 10

_snapshots: dict[tuple[str, str], Path] = {}


def get_download_directory() -> Path:
    """Return the per-user directory for model files that are not in the Hub's cache."""
    return platformdirs.user_cache_path("ausculta") / "models"


def download_snapshot(name: str) -> Path:
    """Return the snapshot directory of the repository `name`, after downloading the files that it lacks.

    A cached snapshot keeps its commit. If the Hub is unreachable, it is returned unverified, and each loader raises
    for a file that it requires.

    Raises:
        InputError: If no weights are cached and the download fails.
    """
    from huggingface_hub import constants

    cache_key = (str(constants.HF_HUB_CACHE), name)
    if cache_key not in _snapshots:
        _snapshots[cache_key] = _complete_snapshot(name)
    return _snapshots[cache_key]


def _complete_snapshot(name: str) -> Path:
    from huggingface_hub import HfApi, snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    cached_directory = _find_cached_snapshot(name)
    if cached_directory and _is_complete(cached_directory):
        return cached_directory
    disable_progress_bars()
    revision = cached_directory.name if cached_directory else None
    try:
        model_info = HfApi().model_info(name, revision=revision, timeout=_TIMEOUT_SECONDS)
        file_names = _select_files([sibling.rfilename for sibling in model_info.siblings or []])
        if not file_names:
            raise InputError(f"The model {name!r} has no PyTorch weights.")
        directory = Path(snapshot_download(name, revision=revision, allow_patterns=file_names))
    except InputError:
        raise
    except Exception as error:  # The Hub client also raises its HTTP library's errors.
        if cached_directory and _select_files([path.name for path in cached_directory.iterdir()]):
            return cached_directory
        raise InputError(
            f"The model {name!r} is not a directory, and could not be downloaded ({type(error).__name__}). Check the "
            f"name, or run `ausculta fetch DIR` on a machine with a network and set {MODELS_VARIABLE}=DIR here."
        ) from error
    with suppress(OSError):  # A read-only home directory only costs one request per run.
        _get_file_list_path(directory).parent.mkdir(parents=True, exist_ok=True)
        write_json(_get_file_list_path(directory), file_names)
    return directory


def _find_cached_snapshot(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # An invalid repository name is reported by the download.
        for file_name in ("config.json", "hyperparams.yaml"):
            if isinstance(path := try_to_load_from_cache(name, file_name), str):
                return Path(path).parent
    return None


def _select_files(file_names: list[str]) -> list[str]:
    """Return the configuration files and the weights in the preferred format, or [] if there are no weights."""

    def filter_names(patterns: tuple[str, ...]) -> list[str]:
        return [name for name in file_names if "/" not in name and any(fnmatch(name, pattern) for pattern in patterns)]

    weight_names = next(filter(None, map(filter_names, _WEIGHT_PATTERNS_BY_PREFERENCE)), [])
    return weight_names and [*weight_names, *filter_names(_CONFIG_PATTERNS)]


def _get_file_list_path(snapshot_directory: Path) -> Path:
    return get_download_directory() / "snapshots" / f"{snapshot_directory.name}.json"


def _is_complete(snapshot_directory: Path) -> bool:
    try:
        file_names = json.loads(_get_file_list_path(snapshot_directory).read_bytes())
    except (OSError, ValueError):
        return False
    return all((snapshot_directory / file_name).is_file() for file_name in file_names)
