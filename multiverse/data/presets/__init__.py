"""Presets for the official files of PISA, TIMSS, PIRLS, ICILS and PIAAC."""
