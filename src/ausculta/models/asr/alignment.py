"""CTC forced alignment of words, computed per window to bound memory usage."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import jiwer
import numpy as np
from numpy.typing import NDArray

from ausculta.core.types import Float32Array, IndexArray, Waveform
from ausculta.models.asr.ctc import FRAME_SAMPLES, CtcRecogniser
from ausculta.models.asr.words import split_words


@dataclass(frozen=True, eq=False)
class AlignedWindow:
    """One window of a recording, with its part of the transcript."""

    window: slice
    words: list[str] = field(repr=False)
    word_spans: NDArray[np.int64] | None
    """`(word, 2)`: start and end in samples, relative to the window. None if the window has too few frames."""
    confirmed_mask: list[bool]
    """For each word, whether greedy decoding of the frames between its neighbours gives exactly that word."""


def align_words(recogniser: CtcRecogniser, samples: Waveform, transcript: str | None) -> list[AlignedWindow]:
    """Align `transcript` to `samples`, window by window. If it is None, align the recogniser's hypothesis."""
    windows, window_log_probabilities = zip(*recogniser.compute_window_log_probabilities(samples), strict=True)
    hypotheses = [
        split_words(recogniser.decode_greedy(log_probabilities)) for log_probabilities in window_log_probabilities
    ]
    window_words = hypotheses if transcript is None else split_transcript_by_window(split_words(transcript), hypotheses)
    aligned_windows = []
    for window, log_probabilities, words in zip(windows, window_log_probabilities, window_words, strict=True):
        frame_spans = _align_word_frames(recogniser, log_probabilities.numpy(), words)
        if frame_spans is None:
            aligned_windows.append(AlignedWindow(window, words, None, [False] * len(words)))
            continue
        starts, ends = np.r_[0, frame_spans[:, 1]][:-1], np.r_[frame_spans[:, 0], len(log_probabilities)][1:]
        decoded_words = [
            recogniser.decode_greedy(log_probabilities[start:end]) for start, end in zip(starts, ends, strict=True)
        ]
        confirmed_mask = [word.lower() == decoded_word for word, decoded_word in zip(words, decoded_words, strict=True)]
        aligned_windows.append(AlignedWindow(window, words, frame_spans * FRAME_SAMPLES, confirmed_mask))
    return aligned_windows


def split_transcript_by_window(words: Sequence[str], hypotheses: Sequence[Sequence[str]]) -> list[list[str]]:
    """Partition `words` among windows by their minimum-edit alignment to `hypotheses`, the words decoded per window."""
    hypothesis_words = [word for window in hypotheses for word in window]
    if not words or not hypothesis_words:
        return [part.tolist() for part in np.array_split(np.array(words, dtype=object), len(hypotheses))]
    edits = jiwer.process_words(" ".join(word.lower() for word in words), " ".join(hypothesis_words)).alignments[0]
    hypothesis_offsets, reference_offsets = np.array(
        [(0, 0), *((edit.hyp_end_idx, edit.ref_end_idx) for edit in edits)]
    ).T
    inner_boundaries = np.interp(
        np.cumsum([len(window) for window in hypotheses[:-1]]), hypothesis_offsets, reference_offsets
    )
    boundaries = [0, *inner_boundaries.round().astype(int), len(words)]
    return [list(words[boundaries[index] : boundaries[index + 1]]) for index in range(len(hypotheses))]


def compute_viterbi_path(log_probabilities: Float32Array, token_ids: Sequence[int], blank_id: int) -> IndexArray | None:
    """Return the most probable CTC path that emits `token_ids`.

    Args:
        log_probabilities: Shape `(frame, token)`.
        token_ids: The target sequence, without blanks.
        blank_id: The id of the CTC blank.

    Returns:
        The state of each frame, where state 2k + 1 is token k and even states are blanks. None if there are too few
        frames for `token_ids`.
    """
    state_labels = np.full(2 * len(token_ids) + 1, blank_id)
    state_labels[1::2] = token_ids
    if len(token_ids) + np.sum(np.diff(token_ids) == 0) > len(log_probabilities):
        return None
    skip_cost = np.where(state_labels != np.roll(state_labels, 2), 0, -np.inf)
    path_scores = np.full(len(state_labels) + 2, -np.inf)  # Two padding states precede state 0.
    path_scores[2:4] = log_probabilities[0, state_labels[:2]]
    backpointers = np.zeros((len(log_probabilities), len(state_labels)), dtype=np.int8)
    for frame in range(1, len(log_probabilities)):
        candidate_scores = np.stack([path_scores[2:], path_scores[1:-1], path_scores[:-2] + skip_cost])
        backpointers[frame] = candidate_scores.argmax(axis=0)
        path_scores[2:] = candidate_scores.max(axis=0) + log_probabilities[frame, state_labels]
    path = np.empty(len(log_probabilities), dtype=np.intp)
    path[-1] = len(state_labels) - 1 - (path_scores[-2] > path_scores[-1])
    for frame in range(len(log_probabilities) - 1, 0, -1):
        path[frame - 1] = path[frame] - backpointers[frame, path[frame]]
    return path


def _align_word_frames(
    recogniser: CtcRecogniser, log_probabilities: Float32Array, words: Sequence[str]
) -> NDArray[np.int64] | None:
    if not words:
        return np.zeros((0, 2), dtype=np.int64)
    # A word without tokens, such as a number, becomes a wildcard token that matches any frame.
    wildcard_id = log_probabilities.shape[1]
    log_probabilities = np.column_stack([log_probabilities, log_probabilities.max(axis=1) - 1])
    tokenised_words = [recogniser.tokenise_word(word) or [wildcard_id] for word in words]
    path = compute_viterbi_path(
        log_probabilities,
        [token for word in tokenised_words for token in (*word, recogniser.space_id)][:-1],
        recogniser.blank_id,
    )
    if path is None:
        return None
    token_counts = np.array([len(word) for word in tokenised_words])
    last_token_indices = np.cumsum(token_counts + 1) - 2
    first_token_indices = last_token_indices - token_counts + 1
    return np.column_stack(
        [
            np.searchsorted(path, 2 * first_token_indices + 1),
            np.searchsorted(path, 2 * last_token_indices + 1, side="right"),
        ]
    )
