"""The overall conclusion of a report, shared by its printed output and its `summary.json`."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ausculta.attack.speaker.linkage import SOURCE_LINKAGE_ATTACKER
from ausculta.attack.verdict import Level, Verdict, combine_levels

_RELEASE_HEADLINES: dict[Level, str] = {
    "exposed": "Conclusion: this release is not protected",
    "no verdict": "Conclusion: the protection of this release is not established",
    "partly hidden": "Conclusion: this release is only partly protected",
    "hidden": "Conclusion: this release resisted attackers who lack the source recordings",
}
_RELEASE_ADVICE: dict[Level, str] = {
    "exposed": "Do not share it as de-identified data.",
    "no verdict": "Treat it as identifying until the open points below are resolved.",
    "partly hidden": "Share it only under a data use agreement that forbids re-identification.",
    "hidden": "Share it as pseudonymous data, not as anonymous data.",
}
_SPEAKER_STATEMENTS: dict[Level, str] = {
    "exposed": "Speaker identity is exposed.",
    "no verdict": "There is no verdict on speaker identity.",
    "partly hidden": "Speaker identity is partly hidden.",
    "hidden": "Speaker identity is hidden.",
}
_CONTENT_STATEMENTS: dict[Level, str] = {
    "exposed": "Linguistic content is exposed.",
    "no verdict": "There is no verdict on linguistic content.",
    "hidden": "Linguistic content is hidden.",
}


@dataclass(frozen=True)
class Conclusion:
    """An overall verdict level, with the headline, detail and advice that a report displays."""

    level: Level
    headline: str
    detail: str
    advice: str

    def to_dict(self) -> dict[str, str]:
        """Return the conclusion as `summary.json` stores it. The keys are a file format."""
        return {"level": self.level, "headline": self.headline, "detail": self.detail, "advice": self.advice}


def conclude_release(
    speaker_verdict: Verdict, content_verdict: Verdict | None, privacy: pd.DataFrame, unchecked_file_count: int
) -> Conclusion:
    """Combine the verdicts on one release.

    Args:
        speaker_verdict: The verdict on speaker identity.
        content_verdict: The verdict on linguistic content; None for feature vectors, which contain no speech.
        privacy: The privacy table, including the linkage attack.
        unchecked_file_count: The number of files that were not inspected. Any such file rules out `hidden` and `partly
            hidden`.
    """
    levels, statements = [speaker_verdict.level], [_SPEAKER_STATEMENTS[speaker_verdict.level]]
    if speaker_verdict.reason == "identifiers":
        statements = ["Speaker identity is exposed by identifiers in the release's names or tables."]
    if content_verdict:
        levels.append(content_verdict.level)
        statements.append(_CONTENT_STATEMENTS[content_verdict.level])
    if unchecked_file_count:
        levels.append("no verdict")
        statements.append(f"{unchecked_file_count} file(s) in the release could not be checked.")
    linkage = select_linkage(privacy)
    if linkage["ci_low"] > linkage["chance"]:
        statements.append("Anyone who has the source recordings can link them to the release.")
    level = combine_levels(levels)
    return Conclusion(level, _RELEASE_HEADLINES[level], " ".join(statements), _RELEASE_ADVICE[level])


def conclude_comparison(levels: Sequence[Level]) -> Conclusion:
    """Summarise a comparison by the best of `levels`, which has one entry per protection method."""
    outcomes: dict[Level, str] = {
        "hidden": "resisted attackers who lack the source recordings",
        "partly hidden": "gave partial protection, and none gave more",
        "no verdict": "could not be fully evaluated, and none was shown to protect",
        "exposed": "left speaker identity or linguistic content exposed",
    }
    best_level: Level = next((level for level in outcomes if level in levels), "no verdict")
    return Conclusion(
        best_level,
        f"Conclusion: {levels.count(best_level)} of {len(levels)} method(s) {outcomes[best_level]}",
        "Methods by verdict: " + ", ".join(f"{levels.count(level)} {level}" for level in outcomes) + ".",
        "Run `ausculta attack` on the release itself, which also tests its manifest and linkage to the sources.",
    )


def select_linkage(privacy: pd.DataFrame) -> pd.Series:
    """Return the row of `privacy` with the link rate of the attacker who has the source recordings."""
    return privacy[(privacy["attacker"] == SOURCE_LINKAGE_ATTACKER) & (privacy["metric"] == "link_rate")].iloc[0]
