"""The result cache, atomic file output and task execution."""
