"""Street scenes with known truth."""
