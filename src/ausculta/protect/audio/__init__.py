"""Audio protections, one per module."""
