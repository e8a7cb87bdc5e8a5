"""The audit's conclusion, which is derived from its findings so that it cannot contradict them."""

from collections.abc import Sequence

from ausculta.report.finding import Finding

_FAILURE_DESCRIPTIONS = {
    "confounding": "the cohort is confounded",
    "accuracy": "the model fails on held-out speakers",
    "sensitivity": "predictions depend on recording conditions",
    "hardening": "accuracy drops under hardening",
}
_UNDETERMINED_CLAIMS = {
    "accuracy": "that the detector distinguishes cases from controls",
    "sensitivity": "that predictions are robust to recording conditions",
    "confounding": "that the cohort is free of a strong confound",
}


def build_conclusion(findings: Sequence[Finding]) -> Finding:
    """Return a conclusion with the highest severity of the relevant `findings`: "bad", then "unclear", then "good"."""
    topic_severities = {(finding.topic, finding.severity) for finding in findings}
    failures = [text for topic, text in _FAILURE_DESCRIPTIONS.items() if (topic, "bad") in topic_severities]
    undetermined_claims = [
        text for topic, text in _UNDETERMINED_CLAIMS.items() if (topic, "unclear") in topic_severities
    ]
    undetermined_sentence = (
        f"The data do not establish {', or '.join(undetermined_claims)}." if undetermined_claims else ""
    )
    scope = " for at least one model" if sum(finding.topic == "accuracy" for finding in findings) > 1 else ""
    if failures:
        detail = f"The audit found{scope} that {', and that '.join(failures)}. {undetermined_sentence}".strip()
        advice = "The findings below say what to change."
        return Finding("bad", "Conclusion: do not rely on this detector", detail, advice, "conclusion")
    if undetermined_claims:
        advice = "Audit more speakers before relying on the detector."
        detail = f"{undetermined_sentence} This is not a pass."
        return Finding("unclear", "Conclusion: the audit is inconclusive", detail, advice, "conclusion")
    detail = (
        "Accuracy is above chance, flip rates are low under the tested conditions, and no tested variable predicts "
        "the label. This does not cover other conditions, variables or populations."
    )
    return Finding("good", "Conclusion: the detector passed this audit", detail, topic="conclusion")
