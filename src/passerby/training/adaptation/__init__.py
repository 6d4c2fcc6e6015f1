"""Fitting a finished model to one site, from its recordings and any labels."""
