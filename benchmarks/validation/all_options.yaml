# Every option that needs no further input, on a small simulated study: for `largest_errors --sample 200`.
title: All options
data:
  simulate:
    countries: 3
    cycles: 2
    students: 400
    schools: 16
    link_units: 4
    unique_units: 1
    items_per_unit: 3
    booklets: 3
    gap: 0.2
    covariate: 0.5
    times: true
    positions: true
choices:
  irf: [2pl, 1pl, 3pl, 4pl, cloglog, loglog, generalized-logistic, heteroscedastic, quadratic, monotone]
  omitted: [wrong, ignored, fractional, propensity, mislevy-wu, speed-omission]
  not_reached: [ignored, wrong, two-step, covariate]
  dif: [ignore, anchored, partial, purify, separate]
  linking: [haebara, mean-mean, mean-geometric-mean, mean-sigma, {haberman: {power: [2, 0.5]}}, stocking-lord, alignment]
  trend: [original, marginal, national, concurrent]
  item_set: [all, {where: {format: mc}}, {without: {format: mc}}, position]
  student_weights: [senate, population, none]
  calibrate_on: [all, common, {countries: {countries: [C01, C02]}}]
  calibration_groups: [countries, {split: {by: subgroup, fewest: 100}}]
  dependence: [ignore, unit-scores, testlet, resampled]
  population: [normal, skewed, {regression: {covariates: [covariate]}}]
  behaviour: [ignore, rapid-guessing, decline, {person-fit: {method: [latent, weights]}}]
errors: [sampling]
