"""The Pydantic models that validate a spec and a cluster file."""
