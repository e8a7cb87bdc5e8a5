"""Attacks on speaker identity: verification, identification and linkage."""
