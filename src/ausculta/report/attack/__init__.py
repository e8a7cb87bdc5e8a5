"""The reports of attacks on audio and on feature vectors."""
