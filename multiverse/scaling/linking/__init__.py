"""Linking functions: each puts separately fitted scales on a common one."""
