"""Attacks on linguistic content."""
