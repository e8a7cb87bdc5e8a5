"""ELAN annotation files (.eaf)."""

from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from ausculta.core.errors import InputError
from ausculta.corpus.annotation import Segment
from ausculta.corpus.formats.tiers import Tier, convert_tiers, parse_tier_name
from ausculta.corpus.speaker_names import is_speaker_code
from ausculta.corpus.text import read_text


def read_elan(path: Path) -> list[Segment]:
    """Return the annotations of the speech tiers as segments. Raises `InputError` for a malformed file."""
    from rustling.elan import ELAN

    content = read_text(path).strip()
    try:
        origin_milliseconds = _parse_time_origin(content)
        (elan_tiers,) = ELAN.from_strs([content], parallel=False).tiers()
    except (ElementTree.ParseError, ValueError):
        raise InputError(f"{path}: is not a valid ELAN file") from None

    def convert_time(milliseconds: int | None) -> float | None:
        return None if milliseconds is None else (milliseconds + origin_milliseconds) / 1000

    units_by_participant = defaultdict(list)
    for tier in elan_tiers.values():
        if tier.annotations and not tier.parent_id:
            units_by_participant[tier.participant.strip()].append(parse_tier_name(tier.id)[1])
    # A participant's tiers also annotate gaze or nods. If none is named as speech, the user must select one by name.
    ambiguous_participants = {
        name for name, units in units_by_participant.items() if units.count(None) > 1 and "utterance" not in units
    }
    tiers = []
    for tier in elan_tiers.values():
        unit = parse_tier_name(tier.id)[1]
        parent = elan_tiers.get(tier.parent_id or "")
        if parent and unit not in ("utterance", "word"):
            continue  # Other dependent tiers contain translations, glosses and codes.
        is_aligned = all(
            not item.parent_id and None not in (item.start_time, item.end_time) for item in tier.annotations
        )
        if parent and unit == "word" and not is_aligned:
            continue  # Tokens without timestamps only repeat the parent's text.
        speaker_tier = parent or tier
        named_speaker = parse_tier_name(speaker_tier.id)[0]
        participant = speaker_tier.participant.strip()
        uses_tier_name = is_speaker_code(named_speaker or "") or participant in ambiguous_participants
        speaker = named_speaker if uses_tier_name else participant or named_speaker
        intervals = [
            Segment(None, None, convert_time(item.start_time), convert_time(item.end_time), item.value.strip())
            for item in tier.annotations
        ]
        tiers.append(Tier(tier.id, intervals, speaker))
    return convert_tiers(tiers)


def _parse_time_origin(content: str) -> int:
    """Return the time in the linked audio, or else the first linked file, at which ELAN's timeline starts."""
    root = ElementTree.fromstring(content)
    if root.tag != "ANNOTATION_DOCUMENT":
        raise ValueError("The root element is not ANNOTATION_DOCUMENT.")
    media = sorted(root.iter("MEDIA_DESCRIPTOR"), key=lambda item: not item.get("MIME_TYPE", "").startswith("audio"))
    return int(media[0].get("TIME_ORIGIN", 0)) if media else 0
