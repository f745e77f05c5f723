# Kreiner's (2011) second analysis of PISA 2006 reading, for `multiverse diagnose`:
# the 27 items that both countries have, and the students of booklet 6 who have them all.
title: Denmark and the UK in booklet 6 of PISA 2006 reading
data:
  example: pisa2006_reading
choices:
  irf: [1pl]
errors: []
diagnostics:
  - rasch: {countries: [DNK, GBR], complete: true}
