"""Item fit and person statistics."""
