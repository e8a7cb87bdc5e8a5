"""Selection and validation of the recordings and classes for `compare` and for attacks on feature vectors."""

from collections.abc import Container, Sequence
from dataclasses import replace

from ausculta.attack.speaker.trials import MIN_SPEAKER_COUNT, Trials, build_trials
from ausculta.core.errors import InputError
from ausculta.corpus.config import CorpusConfig
from ausculta.corpus.recording import Corpus, Recording
from ausculta.corpus.validation import select_classes, validate_speaker_ids

MAX_RECORDINGS = 5_000


def load_comparison_corpus(
    config: CorpusConfig, positive: str | None, negative: str | None, *, halves: bool
) -> tuple[Corpus, str | None]:
    """Load a corpus for speaker trials, and return it with its positive label (None for fewer than two classes).

    With `halves`, each recording counts as two when the trials are validated.

    Raises:
        InputError: If its files, speakers or classes are invalid, or it gives too few trials.
    """
    corpus = config.load_corpus()
    validate_speaker_ids(corpus)
    corpus, positive_label = _select_binary_task(corpus, positive, negative)
    # A duplicate recording would form a genuine trial with itself.
    recordings = tuple({recording.info.digest: recording for recording in corpus}.values())
    _build_validated_trials(
        recordings * (1 + halves), "`halves=True` builds trials from the two halves of each recording."
    )
    return replace(corpus, recordings=recordings), positive_label


def select_released_corpus(
    corpus: Corpus, sources: Container[str], positive: str | None, negative: str | None
) -> tuple[Corpus, str | None, Trials]:
    """Restrict `corpus` to `sources` and two classes, and return it with its positive label and its speaker trials.

    Raises:
        InputError: If its classes or speakers are invalid, or it gives too few trials.
    """
    # A duplicate recording would form a genuine trial with itself.
    unique_recordings = {
        (recording.speaker, recording.info.digest): recording for recording in corpus if recording.source in sources
    }
    corpus, positive_label = _select_binary_task(
        replace(corpus, recordings=tuple(unique_recordings.values())), positive, negative
    )
    validate_speaker_ids(corpus)
    trials = _build_validated_trials(
        corpus.recordings, "Test the method on halves of recordings: ausculta compare DATA --halves"
    )
    return corpus, positive_label, trials


def _select_binary_task(corpus: Corpus, positive: str | None, negative: str | None) -> tuple[Corpus, str | None]:
    """Return `corpus` restricted to two classes with its positive label, or `(corpus, None)` if it has fewer."""
    labels = sorted({recording.label for recording in corpus if recording.label})
    if positive is None and negative is not None:
        raise InputError("`negative=` requires `positive=`.")
    if positive is None and len(labels) > 2:
        raise InputError(f"DATA has {len(labels)} classes. Select two with `positive=` and `negative=`.")
    if positive is None and len(labels) < 2:
        return corpus, None
    return select_classes(corpus, positive or labels[-1], negative)[:2]


def _build_validated_trials(recordings: Sequence[Recording], remedy: str) -> Trials:
    """Return the trials of `recordings`, after checking that a failed attack on them would be informative.

    Raises:
        InputError: If there are more than `MAX_RECORDINGS` recordings, or fewer than `MIN_SPEAKER_COUNT` speakers with
            a genuine trial.
    """
    speaker_count = len({recording.speaker for recording in recordings})
    if speaker_count < MIN_SPEAKER_COUNT:
        raise InputError(f"Speaker attacks require at least {MIN_SPEAKER_COUNT} speakers, got {speaker_count}.")
    if len(recordings) > MAX_RECORDINGS:
        raise InputError(
            f"Expected at most {MAX_RECORDINGS:,} recordings, because every pair is scored; got {len(recordings):,}. "
            "Use a sample."
        )
    trials = build_trials(recordings)
    if trials.target_speaker_count < MIN_SPEAKER_COUNT:
        raise InputError(
            f"Speaker trials require at least {MIN_SPEAKER_COUNT} speakers with two recordings each, but "
            f"{trials.target_speaker_count} have two. {remedy}"
        )
    return trials
