# How far do the PISA 2006 reading results of 26 countries depend on how they were scaled?
title: PISA 2006 reading
data:
  example: pisa2006_reading     # 110,236 students and 28 items; collected by the OECD, ships with the package
choices:
  irf: [2pl, 1pl, 3pl]
  dif:
    - ignore
    - anchored
    - partial: {cutoff: [0.12, 0.08]}
    - purify
    - separate
  linking:                      # acts only where countries are scaled separately
    - haebara
    - mean-mean
    - mean-geometric-mean
    - haberman: {power: [2, 1]}
    - stocking-lord
    - alignment
  item_set:
    - all
    - where: {format: mc}
    - where: {format: cr}
statistics: [mean, sd, p10, p90]
claims:
  - KOR above FIN
  - FIN above CAN
