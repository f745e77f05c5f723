"""Whether items keep their difficulty from one cycle to the next, and from one position to another."""
