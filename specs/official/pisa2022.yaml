# The OECD's SPSS files of PISA 2022, unpacked into one folder. It fits 2015 and 2018 too.
title: PISA 2022 mathematics
data:
  folder: PATH/TO/PISA2022                  # set this
  preset: pisa2015
  domain: mathematics                       # or reading, science
  responses: "*STU_COG.[sS][aA][vV]"
  join: {file: "*STU_QQQ.[sS][aA][vV]"}     # the weights and plausible values
choices:
  irf: [2pl, 1pl]
  omitted: [wrong, ignored]
  not_reached: [ignored, wrong]
  dif: [ignore, partial]
statistics: [mean, sd, p10, p90]
