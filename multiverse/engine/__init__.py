"""Planning, task scheduling, caching and execution."""
