"""Probes, the saved detector and hardening."""
