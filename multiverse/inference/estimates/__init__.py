"""Statistics and their errors within one universe."""
