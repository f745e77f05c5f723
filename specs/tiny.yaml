# A run of a few seconds. Its tables are in results/example.
title: Four simulated countries in two cycles
data:
  simulate: {countries: 4, cycles: 2, students: 400, schools: 20, dif_sd: 0.25, drift_sd: 0.1}
choices:
  irf: [2pl, 1pl]
  dif: [ignore, separate]
  trend: [original, marginal]
