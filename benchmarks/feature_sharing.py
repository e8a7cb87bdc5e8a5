"""Measure the privacy and utility of the default feature protection, over several draws of its noise.

    python -m benchmarks.feature_sharing LIBRISPEECH [--draws 10] [--method timing:noise=2]...

A joined recording is the concatenation of a speaker's utterances from half of their chapters.
"""

import argparse

import numpy as np
import pandas as pd

from ausculta.attack.folds import build_held_out_masks, cross_fit_protectors
from ausculta.attack.speaker.trials import Trials, build_trials
from ausculta.attack.speaker.vector_attacks import VECTOR_ATTACKER_DESCRIPTIONS, run_vector_attacks
from ausculta.attack.speaker.verification import SVM_ATTACKER, compute_visit_indices
from ausculta.attack.utility.classifiers import LOGISTIC_REGRESSION, ClassificationTask
from ausculta.attack.utility.detection import DETECTION_MEASURES
from ausculta.attack.utility.preserved_measures import decode_measures
from ausculta.attack.utility.simulated_effect import SlowedView, sample_simulated_labels
from ausculta.attack.working_audio import build_feature_table
from ausculta.audio.pitch import FRAME_RATE
from ausculta.audio.prosody import compute_contour_features
from ausculta.corpus.audio_view import create_participant_view
from ausculta.corpus.load import load_corpus
from ausculta.features.voices import extract_speaker_features
from ausculta.protect.features.inputs import build_input_table
from ausculta.protect.features.pipeline import ProtectionPipeline
from ausculta.runtime.runner import open_runner
from ausculta.stats.ranks import compute_mean_auc, compute_spearman_correlation


def evaluate_privacy(method, table, trials, runner, draw):
    """Return the cross-fitted folds, the lowest EER, and the SVM's speaker F1 as a multiple of chance."""
    folds = cross_fit_protectors(
        method, table, trials.speaker_ids, build_held_out_masks(trials.speaker_ids, None, 0), runner, draw
    )
    estimates = run_vector_attacks(folds, table, trials, 0)
    return (
        folds,
        min(estimates[name][1].value for name in VECTOR_ATTACKER_DESCRIPTIONS),
        estimates[SVM_ATTACKER][1].value * trials.target_speaker_count,
    )


def compute_simulated_auc(original_features, slowed_features, speaker_ids):
    """Return the cross-validated AUC for the simulated timing effect, averaged over label draws."""
    label_draws = sample_simulated_labels(speaker_ids, 0)
    margins = np.zeros(label_draws.shape)
    for held_out_mask in build_held_out_masks(speaker_ids, label_draws[0], 0):
        margins[:, held_out_mask] = ClassificationTask(
            LOGISTIC_REGRESSION, original_features, slowed_features, label_draws, held_out_mask, 0
        ).run()["margins"]
    return compute_mean_auc(label_draws, margins)


def main():
    """Print the mean and range of each metric for each method."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--method", action="append")
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--cache")
    arguments = parser.parse_args()
    recordings = load_corpus(arguments.data).recordings
    trials, views = build_trials(recordings), [create_participant_view(recording) for recording in recordings]
    with open_runner(cache=arguments.cache) as runner:
        speaker_features = extract_speaker_features(views, runner)
        table, slowed_features = (
            build_feature_table(speaker_features),
            build_feature_table(extract_speaker_features([SlowedView(view) for view in views], runner)),
        )
        speaker_visit_pairs, group_ids = np.unique(
            np.c_[trials.speaker_ids, compute_visit_indices(trials) % 2], axis=0, return_inverse=True
        )
        contours = [
            np.concatenate([speaker_features.contours[row] for row in np.flatnonzero(group_ids == group_id)])
            for group_id in range(len(speaker_visit_pairs))
        ]
        joined_table = build_input_table(
            pd.DataFrame(
                compute_contour_features(contour) | {"duration_s": len(contour) / FRAME_RATE} for contour in contours
            )
        )
        original_auc = compute_simulated_auc(
            *(feature_table[list(DETECTION_MEASURES)].to_numpy() for feature_table in (table, slowed_features)),
            trials.speaker_ids,
        )
        print(
            f"Unprotected AUC {original_auc:.3f}. "
            f"Joined recordings last {joined_table['duration_s'].median():.0f} s (median)."
        )
        for method_spec in arguments.method or ["timing"]:
            method, rows = ProtectionPipeline.from_string(method_spec).feature_protection, []
            for draw in range(arguments.draws):
                folds, eer, f1_over_chance = evaluate_privacy(method, table, trials, runner, draw)
                decoded_pause_share = decode_measures(folds, table[["pause_share"]])["pause_share"].to_numpy()
                protected_slowed_features = folds[0].protector.protect_table(
                    slowed_features, np.random.default_rng(draw)
                )
                rows.append(
                    {
                        "eer": eer,
                        "f1_over_chance": f1_over_chance,
                        "pause_share": compute_spearman_correlation(
                            table["pause_share"].to_numpy(), decoded_pause_share
                        ),
                        "auc_drop": original_auc
                        - compute_simulated_auc(folds[0].released, protected_slowed_features, trials.speaker_ids),
                        "eer_joined": evaluate_privacy(
                            method, joined_table, Trials(*speaker_visit_pairs.T), runner, draw
                        )[1],
                    }
                )
            print(method_spec, pd.DataFrame(rows).agg(["mean", "min", "max"]).round(3), sep="\n", flush=True)


if __name__ == "__main__":
    main()
