"""Labelled recordings: ASPED, FSD50K, sound banks, splits and downloads."""
