"""The report that compares protection methods."""
