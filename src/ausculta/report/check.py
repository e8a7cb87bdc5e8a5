"""The text output of the `check` command."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd

from ausculta.audio import intervals
from ausculta.audio.decode import SAMPLE_RATE
from ausculta.corpus.recording import Corpus
from ausculta.corpus.text import format_truncated_list

MAX_GROUP_COUNT = 8
MEASURE_TITLES = {
    "snr": "SNR (dB)",
    "srmr": "SRMR",
    "level": "Level (dBFS)",
    "bandwidth": "Bandwidth (Hz)",
    "digital_silence": "Digital silence (fraction)",
    "duration": "Duration (s)",
}
COHORT_TITLES = MEASURE_TITLES | {"participant_seconds": "Participant speech (s)"}


def format_check_report(corpus: Corpus, cohort: pd.DataFrame, notes: Sequence[str]) -> str:
    """Return a summary of `corpus`, followed by the `cohort` table and the `notes` if they are not empty."""
    sections = ["\n".join(f"{name + ':':<13}{text}" for name, text in _summarise_corpus(corpus))]
    if len(cohort):
        title = "Cohort (mean +/- SD over speakers; p from the Mann-Whitney test)"
        sections.append(f"{title}\n{_format_cohort_table(cohort, corpus.score_name).to_string()}")
    if notes:
        sections.append("\n- ".join(["Notes", *notes]))
    return "\n\n".join(sections)


def _summarise_corpus(corpus: Corpus) -> Iterator[tuple[str, str]]:
    """Yield the heading and the text of each summary line."""

    def format_value_counts(values: Sequence[str]) -> str:
        return format_truncated_list(
            (f"{value} ({count})" for value, count in Counter(values).items()), MAX_GROUP_COUNT
        )

    def format_recording_count(count: int) -> str:
        return f"{count} of {len(corpus)} recordings" if count else "none"

    durations_seconds = [recording.info.seconds for recording in corpus]
    yield "Layout", corpus.layout
    yield (
        "Recordings",
        f"{len(corpus)}, {sum(durations_seconds) / 60:.1f} min in total, "
        f"{min(durations_seconds):.1f} to {max(durations_seconds):.1f} s",
    )
    yield "Speakers", str(len({recording.speaker for recording in corpus} - {None}) or "not given")
    yield "Labels", format_value_counts([recording.label or "(no label)" for recording in corpus])
    yield "Splits", format_value_counts([recording.split for recording in corpus])
    score_coverage = format_recording_count(sum(recording.score is not None for recording in corpus))
    yield "Score", f"{corpus.score_name}, for {score_coverage}" if corpus.score_name else "none"
    yield "Turns", format_recording_count(sum(recording.turns is not None for recording in corpus))
    if speech_seconds := [
        intervals.sum_lengths(recording.turns) / SAMPLE_RATE for recording in corpus if recording.turns is not None
    ]:
        yield (
            "Participant",
            f"{sum(speech_seconds) / 60:.1f} min of speech in the participants' turns, "
            f"{min(speech_seconds):.1f} to {max(speech_seconds):.1f} s per recording",
        )
    yield "Transcripts", format_recording_count(sum(recording.text is not None for recording in corpus))
    yield "Covariates", (", ".join(corpus.covariates) or "none") + " (`audit` also tests the other columns)"
    yield (
        "Audio",
        format_value_counts(
            [
                f"{recording.info.codec} {recording.info.sample_rate} Hz {recording.info.channel_count} ch"
                for recording in corpus
            ]
        ),
    )


def _format_cohort_table(cohort: pd.DataFrame, score_name: str | None) -> pd.DataFrame:
    """Pivot `cohort` to one column per split and label, the layout of cohort tables in publications."""
    measure_titles = {"score": score_name, **COHORT_TITLES}
    columns: dict[tuple[str, str], dict[str | None, str]] = {}
    for split, rows in cohort.groupby("split", sort=False):
        p_values = {}
        for row in rows.to_dict("records"):
            title, decimal_count = (
                measure_titles[row["measure"]],
                {"bandwidth": 0, "srmr": 2, "digital_silence": 2}.get(row["measure"], 1),
            )
            cells = columns.setdefault((str(split), row["label"]), {"Speakers": str(row["people"])})
            cells[title] = " +/- ".join(f"{row[key]:.{decimal_count}f}" for key in ("mean", "sd") if pd.notna(row[key]))
            if pd.notna(row["p"]):
                p_values[title] = "<0.001" if row["p"] < 0.001 else f"{row['p']:.3f}"
        if p_values:
            columns[str(split), "p"] = p_values
    return pd.DataFrame(columns).fillna("")
