"""Checks of scores, students and design connectivity, reported together."""
