"""Encoders, heads, recipes, adaptation and export. Needs PyTorch."""
