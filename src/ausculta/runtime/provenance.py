"""Tracing of a task's source recordings, so that a speaker's cache entries can be deleted."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from ausculta.runtime.digest import compute_digest
from ausculta.runtime.temporary_directory import is_private_temporary_file

_SHA256_PATTERN = re.compile("[0-9a-f]{64}")
_MAX_FILE_COUNT = 64  # A task over more files counts as cohort-wide, which bounds the size of its tag.


class Provenance(NamedTuple):
    """The audio files that a result derives from. It is empty where they are unknown, or are a whole cohort."""

    audio_digests: tuple[str, ...] = ()
    name_digests: tuple[str, ...] = ()


def compute_name_digest(path: str) -> str:
    """Hash a file's name without its directory and suffix, which a move or a conversion changes."""
    return compute_digest(PureWindowsPath(path).stem)[:16]


def trace_provenance(task: object) -> Provenance:
    """Find the audio files in `task`: each dataclass within it that has both paths and their digests.

    The provenance is empty if the task has no such file, or has any input that cannot be attributed to a recording: a
    temporary copy, a path without a digest, or a floating-point array such as features or fitted weights.
    """
    audio_digests: set[str] = set()
    name_digests: set[str] = set()
    pending_nodes = [task]
    while pending_nodes:
        node = pending_nodes.pop()
        if isinstance(node, np.ndarray) and node.dtype.kind not in "iub":
            return Provenance()
        if not dataclasses.is_dataclass(node):
            continue
        paths, digests = [], []
        for field in dataclasses.fields(node):
            values = list(islice(_flatten_containers(getattr(node, field.name)), _MAX_FILE_COUNT + 1))
            is_content = field.metadata.get("content", True)
            field_paths = [value for value in values if isinstance(value, Path)]
            if len(values) > _MAX_FILE_COUNT and (is_content or field_paths):
                return Provenance()
            paths += field_paths
            if field.repr:  # Secrets are hidden from `repr`, and must not be stored.
                digests += [value for value in values if isinstance(value, str) and _SHA256_PATTERN.fullmatch(value)]
            if is_content:
                pending_nodes += values
        if len(digests) < len(paths) or any(map(is_private_temporary_file, paths)):
            return Provenance()
        if paths:
            audio_digests.update(digests)
            name_digests.update(compute_name_digest(path.name) for path in paths)
    return Provenance(tuple(sorted(audio_digests)), tuple(sorted(name_digests)))


def _flatten_containers(value: object) -> Iterator[object]:
    if isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _flatten_containers(item)
    else:
        yield value
