"""The experiments of the acoustic audit."""
