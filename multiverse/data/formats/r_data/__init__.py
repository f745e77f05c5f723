"""Reading of R data files (.rds, .rda, .RData)."""
