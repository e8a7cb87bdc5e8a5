"""Rendering of result objects as figures, tables and HTML pages."""
