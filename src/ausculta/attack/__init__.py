"""Privacy attacks on a release, and the evaluation of its utility."""
