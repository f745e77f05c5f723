# The IEA's student achievement files of TIMSS 2023, one for each country, in SPSS or R format.
title: TIMSS 2023 mathematics, grade 8
data:
  folder: PATH/TO/TIMSS2023                 # set this
  preset: timss
  domain: mathematics                       # or science
  responses: "bsa???m8.*"                   # asa???m8.* for grade 4
choices:
  irf: [3pl, 2pl, 1pl]
  omitted: [wrong, ignored]
  not_reached: [ignored, wrong]
  dif: [ignore, partial]
statistics: [mean, sd, p10, p90]
