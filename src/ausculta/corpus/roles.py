"""Decides which speaker of an annotation file is the participant."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ausculta.corpus.annotation import Segment
from ausculta.corpus.speaker_names import (
    INTERVIEWER_NAMES,
    PARTICIPANT_NAMES,
    are_speaker_names,
    normalise_speaker_name,
)


def find_participant(segments: Sequence[Segment], cells: Mapping[str, str], default_name: str | None) -> str | None:
    """Return the participant's normalised speaker name, which need not occur in `segments`, or None if it is ambiguous.

    Args:
        segments: One recording's segments, with the roles that the file declares.
        cells: The recording's manifest row; `participant` and `speaker` are used.
        default_name: The name that the user gave for all recordings.
    """
    declared_roles = {normalise_speaker_name(segment.speaker): segment.role for segment in segments if segment.speaker}
    row_name = normalise_speaker_name(cells.get("participant", ""))
    if row_name in declared_roles:
        return row_name
    if default_name and (
        normalise_speaker_name(default_name) in declared_roles
        or any(segment.start_seconds is not None for segment in segments)
    ):
        return normalise_speaker_name(default_name)
    speaker_id = normalise_speaker_name(cells.get("speaker", ""))
    # A diariser's speaker 1 is not the manifest's speaker 1.
    is_diariser_index = speaker_id.isdigit() and len(speaker_id) < 3
    for name in PARTICIPANT_NAMES if is_diariser_index else (*PARTICIPANT_NAMES, speaker_id):
        if name in declared_roles:
            return name
    candidates = [name for name, role in declared_roles.items() if role == "participant"] or [
        name for name, role in declared_roles.items() if role != "other" and name not in INTERVIEWER_NAMES
    ]
    if len(candidates) > 1:
        return None
    return row_name or (candidates[0] if candidates else PARTICIPANT_NAMES[0])


def assign_roles(segments: Sequence[Segment], participant: str | None) -> list[Segment]:
    """Return `segments` with a role for each named speaker, or with no roles if `participant` is None."""
    return [
        replace(segment, role="participant" if normalise_speaker_name(segment.speaker) == participant else "other")
        if segment.speaker and participant is not None
        else replace(segment, role=None)
        for segment in segments
    ]


def convert_labels_to_speakers(segments: Sequence[Segment]) -> Sequence[Segment]:
    """Return the segments of a `turns` file that has no speakers with its labels as speakers, if they are names."""
    if any(segment.speaker or segment.words for segment in segments):
        return segments
    if not are_speaker_names(segment.text for segment in segments):
        return segments
    return [replace(segment, speaker=segment.text or None, text="") for segment in segments]
