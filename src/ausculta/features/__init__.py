"""Feature extractors and their cached tasks."""
