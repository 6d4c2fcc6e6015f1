"""Ways to train a head on frozen embeddings."""
