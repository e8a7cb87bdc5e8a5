"""Speaker-grouped splits, confidence intervals and metrics."""
