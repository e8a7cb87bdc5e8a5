"""The utility of a release: preserved measures, detection and audio quality."""
