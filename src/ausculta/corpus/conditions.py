"""Builds noise and reverberation conditions from recorded libraries and from simulation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from ausculta.audio.container import MAX_ARRAY_CHANNEL_COUNT
from ausculta.audio.decode import SAMPLE_RATE, inspect_audio, read_audio
from ausculta.audio.degradation import Degradation
from ausculta.audio.degradations.noise import Noise, NoiseLibrary
from ausculta.audio.degradations.reverb import T60_SECONDS, Reverb
from ausculta.audio.impulse_response import RoomSimulationTask, estimate_t60_seconds
from ausculta.core.errors import InputError, map_collecting_errors
from ausculta.core.types import Waveform
from ausculta.corpus.sources import list_impulse_response_files, list_noise_files
from ausculta.runtime.digest import EXCLUDE_FROM_DIGEST, compute_digest
from ausculta.runtime.runner import Runner

_SIMULATED_ROOM_COUNT = 4
_MAX_RESPONSE_SECONDS = 4
_MAX_ROOM_FILE_COUNT = 2000


@dataclass(frozen=True, eq=False)
class RoomLibrary:
    """Room impulse responses, with the measured T60 and the digest of each."""

    responses: tuple[Waveform, ...] = field(metadata=EXCLUDE_FROM_DIGEST, repr=False)
    t60_seconds: tuple[float, ...]
    digests: tuple[str, ...]

    @classmethod
    def from_responses(cls, responses: Sequence[Waveform]) -> "RoomLibrary":
        """Return a library of the `responses` that have a finite T60 estimate."""
        valid_responses = [
            (response, t60_seconds)
            for response in responses
            if np.isfinite(t60_seconds := estimate_t60_seconds(response))
        ]
        return cls(
            tuple(response for response, _ in valid_responses),
            tuple(t60_seconds for _, t60_seconds in valid_responses),
            tuple(compute_digest(response)[:16] for response, _ in valid_responses),
        )


def load_noise_library(directory: str | Path) -> NoiseLibrary:
    """Index the distinct noise files under `directory`. Raise `InputError` if there is none, or one is unreadable."""
    paths_by_digest = _index_paths_by_digest(list_noise_files(Path(directory)), "noise")
    return NoiseLibrary(tuple(paths_by_digest.values()), tuple(digest[:16] for digest in paths_by_digest))


def load_room_library(directory: str | Path) -> RoomLibrary:
    """Load the first channel of each distinct impulse response under `directory`, truncated to 4 seconds.

    Raises:
        InputError: If there are too many files, a file is unreadable, or no file has a measurable T60.
    """
    paths = list_impulse_response_files(Path(directory))
    if len(paths) > _MAX_ROOM_FILE_COUNT:
        raise InputError(
            f"`rooms={directory}` contains {len(paths)} files; the limit is {_MAX_ROOM_FILE_COUNT}. "
            "Select a subdirectory."
        )
    responses = [
        read_audio(path, channel=0)[: _MAX_RESPONSE_SECONDS * SAMPLE_RATE].copy()
        for path in _index_paths_by_digest(paths, "rooms").values()
    ]
    library = RoomLibrary.from_responses(responses)
    if not library.responses:
        raise InputError(f"No file in `rooms={directory}` is a room impulse response with a measurable T60.")
    return library


def load_degradation_libraries(
    noise: str | Path | None, rooms: str | Path | None
) -> tuple[NoiseLibrary | None, RoomLibrary | None]:
    """Load the libraries in the directories `noise` and `rooms`; each is None if its directory is not given."""
    return load_noise_library(noise) if noise else None, load_room_library(rooms) if rooms else None


def build_noise_and_reverb_conditions(
    levels: Sequence[int], noise: NoiseLibrary | None, rooms: RoomLibrary | None, runner: Runner
) -> list[Degradation]:
    """Return the factor x source x level design. The real source is omitted where `noise` or `rooms` is None."""
    tasks = [
        RoomSimulationTask(T60_SECONDS[level], room_index)
        for level in levels
        for room_index in range(_SIMULATED_ROOM_COUNT)
    ]
    simulated_library = RoomLibrary.from_responses(
        [arrays["response"] for arrays in runner.run(tasks, "Simulating rooms")]
    )
    noise_conditions = [Noise(level, library) for library in ([noise, None] if noise else [None]) for level in levels]
    reverb_conditions = [
        Reverb.from_nearest_responses(level, source, library.responses, library.t60_seconds)
        for source, library in (("real", rooms), ("synthetic", simulated_library))
        if library
        for level in levels
    ]
    return [*noise_conditions, *reverb_conditions]


def _index_paths_by_digest(paths: Sequence[Path], parameter_name: str) -> dict[str, Path]:
    inspect_array = partial(inspect_audio, max_channels=MAX_ARRAY_CHANNEL_COUNT)
    audio_infos = map_collecting_errors(
        f"These files in the `{parameter_name}=` directory cannot be read", inspect_array, paths
    )
    return dict(sorted({info.digest: path.absolute() for info, path in zip(audio_infos, paths, strict=True)}.items()))
