"""Latent variable distributions and latent regression."""
