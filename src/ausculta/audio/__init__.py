"""Decoding, speech regions, degradations and acoustic measures."""
