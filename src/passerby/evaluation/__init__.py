"""Metrics, baselines and probes."""
