"""Templates, scripts and section contents of the HTML report."""
