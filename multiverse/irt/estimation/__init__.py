"""Marginal maximum likelihood estimation."""
