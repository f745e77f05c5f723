"""Instructional sensitivity: how much easier an item is for students who were taught its topic."""
