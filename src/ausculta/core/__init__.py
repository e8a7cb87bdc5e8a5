"""Errors, types and the plugin registry, which every other package uses."""
