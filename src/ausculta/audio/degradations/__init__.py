"""The built-in degradations, one recording condition per module."""
