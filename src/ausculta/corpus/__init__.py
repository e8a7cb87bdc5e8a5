"""Corpus loading: recordings, manifests and annotation files."""
