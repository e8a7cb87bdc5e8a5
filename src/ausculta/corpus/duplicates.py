"""Detects recordings with identical audio."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from more_itertools import map_reduce

from ausculta.audio.decode import read_audio
from ausculta.corpus.recording import Recording


def group_recordings(recordings: Iterable[Recording], key: Callable[[Recording], object]) -> list[list[Recording]]:
    """Group `recordings` by `key`, in order of first occurrence."""
    return list(map_reduce(recordings, key).values())


def find_duplicate_groups(recordings: Iterable[Recording]) -> list[list[Recording]]:
    """Return each group of two or more `recordings` with the same audio digest."""
    return [group for group in group_recordings(recordings, lambda recording: recording.info.digest) if len(group) > 1]


def format_recording_sources(recordings: Iterable[Recording]) -> str:
    """Return the comma-separated `source` paths of `recordings`."""
    return ", ".join(recording.source for recording in recordings)


def unify_duplicate_digests(recordings: Sequence[Recording]) -> list[Recording]:
    """Assign one digest to files that decode to the same samples, such as a WAV file and its FLAC copy.

    Only files of exactly the same length in different codecs are decoded.
    """
    canonical_digests: dict[str, str] = {}
    for equal_length_group in group_recordings(
        recordings,
        lambda recording: (recording.info.sample_rate, round(recording.info.seconds * recording.info.sample_rate)),
    ):
        if len({recording.info.codec for recording in equal_length_group}) > 1:
            for identical_group in group_recordings(
                equal_length_group, lambda recording: hashlib.sha256(read_audio(recording.path).data).digest()
            ):
                digests = [recording.info.digest for recording in identical_group]
                canonical_digests |= dict.fromkeys(digests, min(digests))
    return [
        replace(recording, info=replace(recording.info, digest=canonical_digest, original_digest=recording.info.digest))
        if (canonical_digest := canonical_digests.get(recording.info.digest, recording.info.digest))
        != recording.info.digest
        else recording
        for recording in recordings
    ]
