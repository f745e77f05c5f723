"""Statistics, their errors, universe weights, sensitivity and ranks."""
