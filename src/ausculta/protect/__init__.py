"""Protection methods and releases."""
