"""Measure the privacy and utility of the default audio protection on LibriSpeech, for each half of the speakers.

    python -m benchmarks.sharing LIBRISPEECH                                     the default, with every feature set
    python -m benchmarks.sharing LIBRISPEECH --blur 0 1 2 --draws 3 --no-layers  the trade-off

The method was tuned on every other speaker in numeric order, from the first. A joined recording is the concatenation of
a speaker's utterances from half of their chapters. Results are means over draws of the method's noise.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from ausculta.attack.speaker.base import AttackInputs, create_attackers
from ausculta.attack.speaker.trials import Trials
from ausculta.attack.speaker.verification import BASELINE_ATTACKER, compute_baseline_scores, select_best_feature_set
from ausculta.attack.utility.simulated_effect import evaluate_simulated_effect
from ausculta.audio.prosody import PRESERVED_MEASURES
from ausculta.corpus.audio_view import AudioView, create_participant_view
from ausculta.corpus.load import load_corpus
from ausculta.features.voices import extract_speaker_features
from ausculta.models.encoder import DEFAULT_BACKBONE, EncoderSpec
from ausculta.models.speaker import SpeakerEncoderSpec
from ausculta.protect.apply import ProtectedView
from ausculta.protect.audio.prosody import Prosody
from ausculta.runtime.runner import open_runner
from ausculta.stats.ranks import compute_spearman_correlation


@dataclass(frozen=True)
class ConcatenatedView:
    """The concatenated audio of `clips`."""

    clips: tuple[AudioView, ...]
    segments = ()  # `AudioView` requires an annotation, which no attacker here reads.

    def load_waveform(self):
        """Return the concatenated waveforms."""
        return np.concatenate([clip.load_waveform() for clip in self.clips])


def concatenate_chapters(corpus):
    """Yield `(view, speaker, visit)` for two recordings per speaker, balanced in size without splitting chapters.

    A speaker with one chapter has one visit, and therefore no genuine trial.
    """
    chapters = defaultdict(lambda: defaultdict(list))
    for recording in corpus:
        chapters[recording.speaker][recording.visit].append(create_participant_view(recording))
    for speaker, visits in chapters.items():
        partitions = [[], []]
        for clips in sorted(visits.values(), key=len, reverse=True):
            min(partitions, key=len).extend(clips)
        if not partitions[1]:
            partitions = [partitions[0][::2], partitions[0][1::2]]
        for partition_index, partition in enumerate(partitions):
            yield ConcatenatedView(tuple(partition)), speaker, partition_index * (len(visits) > 1)


def compute_metrics(original_features, protected_features, trials, mask_by_half):
    """Yield one row per half. Only the trials are restricted to the half: back ends train on all other speakers."""
    attack_inputs = AttackInputs(
        original_features.feature_sets, protected_features.feature_sets, protected_features.feature_sets, trials
    )
    scorers = {attacker.name: attacker.compute_scores for attacker in create_attackers()} | {
        BASELINE_ATTACKER: compute_baseline_scores
    }
    scores = {name: compute_scores(attack_inputs) for name, compute_scores in scorers.items()}
    scores["control"] = scorers["ignorant"](attack_inputs.build_control())
    for half, half_mask in mask_by_half.items():
        row = {"half": half, "seconds": original_features.prosody["duration_s"][half_mask].mean()}
        for name, scores_by_feature_set in scores.items():
            masked_scores = {
                feature_set: np.where(half_mask & half_mask[:, None], score_matrix, np.nan)
                for feature_set, score_matrix in scores_by_feature_set.items()
            }
            row[name] = select_best_feature_set(masked_scores, trials, seed=0, resample_count=0)[1].value
        row["lowest of three"] = min(row[name] for name in ("ignorant", "lazy-informed", "informed"))
        yield row | {
            measure: compute_spearman_correlation(
                *(
                    features.prosody[measure].to_numpy()[half_mask]
                    for features in (original_features, protected_features)
                )
            )
            for measure in PRESERVED_MEASURES
        }


def main():
    """Print the mean metrics by recording set, noise scale and half."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--blur", type=float, nargs="+", default=[1.0])
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--no-layers", action="store_true", help="omit the encoder layers, the slowest feature set")
    parser.add_argument("--sets", nargs="+", default=["clips", "joined"], choices=["clips", "joined"])
    parser.add_argument("--cache")
    arguments = parser.parse_args()

    corpus = load_corpus(arguments.data)
    tuning_speakers = sorted({recording.speaker for recording in corpus}, key=int)[::2]
    backbone = None if arguments.no_layers else EncoderSpec.from_name(DEFAULT_BACKBONE).with_fastest_precision()
    recording_sets = {
        "clips": [(create_participant_view(recording), recording.speaker, recording.visit) for recording in corpus],
        "joined": list(concatenate_chapters(corpus)),
    }
    rows = []
    with open_runner(cache=arguments.cache) as runner:
        extract_features = partial(
            extract_speaker_features, runner=runner, speaker_encoder=SpeakerEncoderSpec.from_name(), backbone=backbone
        )
        for name in arguments.sets:
            clips, speaker_ids, visits = zip(*recording_sets[name], strict=True)
            trials, tuning_mask, original_features = (
                Trials.from_speakers(speaker_ids, visits),
                np.isin(speaker_ids, tuning_speakers),
                extract_features(clips),
            )
            mask_by_half = {"tuning": tuning_mask, "held out": ~tuning_mask, "all": np.ones_like(tuning_mask)}
            for blur in arguments.blur:
                for draw in range(arguments.draws):
                    protected_features = extract_features([ProtectedView(clip, Prosody(blur), draw) for clip in clips])
                    rows += [
                        {"set": name, "blur": blur} | row
                        for row in compute_metrics(original_features, protected_features, trials, mask_by_half)
                    ]
                for half, half_mask in mask_by_half.items() if name == "clips" else ():
                    selected_clips = [clip for clip, is_selected in zip(clips, half_mask, strict=True) if is_selected]
                    auc, _, _, _, auc_drop, *_ = evaluate_simulated_effect(
                        Prosody(blur), selected_clips, trials.speaker_ids[half_mask], runner, 0
                    )
                    rows.append({"set": name, "blur": blur, "half": half, "planted AUC": auc, "AUC drop": auc_drop})
    print(pd.DataFrame(rows).groupby(["set", "blur", "half"], sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
