"""Automatic speech recognition and forced alignment."""
