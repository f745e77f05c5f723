# Trends over three simulated cycles, under all five kinds of choice.
title: Simulated trends over three cycles
data:
  simulate:
    countries: 5
    cycles: 3
    students: 600               # per country and cycle
    schools: 30
    link_units: 6
    unique_units: 2
    items_per_unit: 3
    booklets: 1
    dif_sd: 0.25
    drift_sd: 0.1
    omitted: 0.06
    not_reached: 0.1
choices:
  irf: [2pl, 1pl, 3pl]
  omitted: [wrong, ignored]
  dif: [ignore, anchored, partial, separate]
  linking: [haebara, mean-mean, haberman]
  trend: [original, marginal, national, concurrent]
statistics: [mean, sd]
