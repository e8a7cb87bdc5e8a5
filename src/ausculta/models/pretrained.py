"""Checkpoint lookup by name or directory, checkpoint revisions, and strict loading of transformers models."""

import functools
import hashlib
import json
import os
from pathlib import Path
from typing import Any

from ausculta.core.errors import InputError
from ausculta.models.hub import MODELS_VARIABLE as MODELS_VARIABLE
from ausculta.models.hub import download_snapshot
from ausculta.runtime.digest import compute_file_digest


def resolve_model_directory(name: str) -> Path:
    """Return the directory of the model `name`, which is a local directory or a Hugging Face repository.

    A repository is read from `$AUSCULTA_MODELS` if that is set. Otherwise its missing files are downloaded.

    Raises:
        InputError: If the model is not in `$AUSCULTA_MODELS`, or its download fails.
    """
    if Path(name).is_dir():
        return Path(name).resolve()
    if offline_model_directory := os.environ.get(MODELS_VARIABLE):
        model_directory = Path(offline_model_directory) / name
        if not model_directory.is_dir():
            raise InputError(
                f"The model {name!r} is not in {MODELS_VARIABLE}={offline_model_directory}. "
                f"On a machine with a network, run: ausculta fetch DIR --model {name}"
            )
        return model_directory
    return download_snapshot(name)


def make_portable_name(name: str) -> str:
    """Return `name`, as an absolute path if it is a directory, so that it is valid in any working directory."""
    return os.path.abspath(name) if Path(name).is_dir() else name


def read_model_config(name: str, file_name: str) -> dict[str, Any]:
    """Return the parsed JSON file `file_name` of the model `name`, or an empty dict if the file does not exist.

    Raises:
        InputError: If the file is not valid JSON.
    """
    try:
        return json.loads((resolve_model_directory(name) / file_name).read_bytes())
    except FileNotFoundError:
        return {}
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"The model {name!r} has a damaged {file_name} (invalid JSON). Download it again.") from error


def list_weight_files(model_directory: Path) -> list[Path]:
    """Return the sorted safetensors files in `model_directory` or, if there are none, its pickled weight files."""
    return sorted(model_directory.glob("model*.safetensors")) or sorted(model_directory.glob("pytorch_model*.bin"))


def require_model_file(name: str, *file_names: str) -> None:
    """Raise `InputError` unless the directory of the model `name` has at least one of `file_names`."""
    if not any((resolve_model_directory(name) / file_name).is_file() for file_name in file_names):
        raise InputError(
            f"The model {name!r} has no {' or '.join(file_names)}. If its download is incomplete, run again with a "
            f"network, or run `ausculta fetch` into a new directory and set {MODELS_VARIABLE} to it."
        )


def compute_model_revision(name: str, *, with_preprocessor: bool = True) -> str:
    """Return a SHA-256 digest of the checkpoint's config, weights and, if `with_preprocessor`, preprocessor config.

    Saved detectors store this digest, so its definition must never change.
    """
    model_directory = resolve_model_directory(name)
    preprocessor_paths = sorted(model_directory.glob("*processor_config.json")) if with_preprocessor else []
    paths = [model_directory / "config.json", *preprocessor_paths, *list_weight_files(model_directory)]
    digests = (_compute_cached_file_digest(path, path.stat().st_ctime_ns, path.stat().st_mtime_ns) for path in paths)
    return hashlib.sha256("".join(digests).encode()).hexdigest()


@functools.cache
def _compute_cached_file_digest(path: Path, *_timestamps: int) -> str:
    return compute_file_digest(path)


def load_model(model_class: Any, name: str) -> Any:
    """Load the checkpoint `name` as the transformers class `model_class`, in float32, for inference.

    Raises:
        InputError: If the checkpoint cannot be loaded or has missing weights.
    """
    import torch
    from transformers.utils import logging

    model_directory = resolve_model_directory(name)
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        model, loading_info = model_class.from_pretrained(
            model_directory,
            dtype=torch.float32,
            output_loading_info=True,
            local_files_only=True,
            trust_remote_code=False,
        )
    except Exception as error:  # Each file format has its own error for a damaged file.
        raise InputError(f"The model {name!r} failed to load: {error}") from error
    # Only pre-training uses the mask embedding, and most fine-tuned checkpoints omit it.
    missing_keys = sorted(key for key in loading_info["missing_keys"] if not key.endswith("masked_spec_embed"))
    if missing_keys:
        raise InputError(
            f"The model {name!r} lacks {len(missing_keys)} of its weights, such as {missing_keys[0]}. "
            "Download it again."
        )
    return model.eval().requires_grad_(False)
