"""Presentation of results: the HTML report, figures and the terminal summary."""
