"""Lists noise and room impulse response files in MUSAN, OpenSLR-28 or any other directory."""

from pathlib import Path, PurePosixPath

from ausculta.audio.decode import is_audio_file
from ausculta.core.errors import InputError, raise_if_errors
from ausculta.corpus.directory_walk import list_files_recursively
from ausculta.corpus.text import read_text

_REAL_RIR_DIRECTORY = "real_rirs_isotropic_noises"


def list_noise_files(directory: str | Path) -> list[Path]:
    """Return the sorted noise files under `directory`: only `noise/` of MUSAN, and no impulse response of OpenSLR-28.

    Raises:
        InputError: If `directory` does not exist or contains no noise file.
    """
    paths = _list_source_files(Path(directory), "noise")
    directories = {parent for path in paths for parent in path.parents if parent.is_relative_to(directory)}
    musan_roots = {path.parent for path in directories if path.name == "noise"}
    excluded_directories = {root / name for root in musan_roots for name in ("music", "speech")}
    excluded_directories |= {path for path in directories if path.name == "simulated_rirs"}
    response_paths = {response for path in paths if path.name == "rir_list" for response in _read_rir_list(path)}
    noise_paths = [
        path
        for path in filter(is_audio_file, paths)
        if excluded_directories.isdisjoint(path.parents)
        and path not in response_paths
        and (_REAL_RIR_DIRECTORY not in path.absolute().parts or _has_noise_file_name(path))
    ]
    return _validate_non_empty(noise_paths, directory, "noise", "noise")


def list_impulse_response_files(directory: str | Path) -> list[Path]:
    """Return the sorted measured impulse responses under `directory`; for OpenSLR-28, the real rooms' `rir_list`.

    Raises:
        InputError: If `directory` does not exist or contains no response, or a file in `rir_list` is missing.
    """
    paths = _list_source_files(Path(directory), "rooms")
    paths = [path for path in paths if not {"simulated_rirs", "pointsource_noises"} & set(path.absolute().parts)]
    if rir_list_paths := [path for path in paths if path.name == "rir_list"]:
        response_paths = sorted({response for path in rir_list_paths for response in _read_rir_list(path)})
        raise_if_errors(
            "`rir_list` names files that are missing", [str(path) for path in response_paths if not path.is_file()]
        )
    else:
        response_paths = [
            path
            for path in filter(is_audio_file, paths)
            if not (_REAL_RIR_DIRECTORY in path.absolute().parts and _has_noise_file_name(path))
        ]
    return _validate_non_empty(response_paths, directory, "rooms", "measured room response")


def _read_rir_list(rir_list: Path) -> list[Path]:
    """Return the listed paths. Each line ends in a path from the archive's parent to a sibling of `rir_list`."""
    lines = [line.split() for line in read_text(rir_list).splitlines()]
    return [rir_list.with_name(PurePosixPath(fields[-1]).name) for fields in lines if fields]


def _has_noise_file_name(path: Path) -> bool:
    return "_noise_" in path.name.lower()


def _list_source_files(directory: Path, parameter_name: str) -> list[Path]:
    if not directory.is_dir():
        raise InputError(f"`{parameter_name}={directory}`: no such directory.")
    return list_files_recursively(directory)


def _validate_non_empty(paths: list[Path], directory: str | Path, parameter_name: str, description: str) -> list[Path]:
    if not paths:
        raise InputError(f"`{parameter_name}={directory}`: contains no {description} in a supported audio format.")
    return paths
