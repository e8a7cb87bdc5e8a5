"""Constructs scikit-learn's logistic regression across versions that name its penalty parameter differently."""

from sklearn.linear_model import LogisticRegression


def build_logistic_regression(inverse_penalty: float, *, balanced: bool = True) -> LogisticRegression:
    """Return an unfitted model with `C=inverse_penalty`, and with balanced class weights if `balanced`."""
    model = LogisticRegression(class_weight="balanced" if balanced else None, max_iter=1000)
    # Version 1.10 replaces C by alpha, and is not built for Python 3.11.
    penalty = {"alpha": 1 / inverse_penalty} if "alpha" in model.get_params() else {"C": inverse_penalty}
    return model.set_params(**penalty)


def build_logistic_for_dimensions(dimension_count: int) -> LogisticRegression:
    """Return an unfitted model for standardised vectors, whose penalty increases with `dimension_count`."""
    return build_logistic_regression(min(1.0, 10 / dimension_count))
