"""Build, write and read the result tables."""
