"""Loading of files into a validated `Study`: readers, scoring, survey designs and simulation."""
