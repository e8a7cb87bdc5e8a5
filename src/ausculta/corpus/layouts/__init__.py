"""Corpus directory layouts. Each module converts one layout to a manifest."""
