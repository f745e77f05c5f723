"""Convert raw columns to scores, item tables, booklet positions and background variables."""
