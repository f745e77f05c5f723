"""The survey design: replicate weights, subgroups and official plausible values."""
