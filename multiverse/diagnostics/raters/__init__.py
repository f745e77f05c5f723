"""Whether human- and machine-coded items measure the same, and whether raters differ or disagree."""
