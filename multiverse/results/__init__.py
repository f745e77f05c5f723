"""The result tables and their files."""
