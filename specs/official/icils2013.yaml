# The IEA's SPSS student files of ICILS 2013, one for each country.
title: ICILS 2013 computer and information literacy
data:
  folder: PATH/TO/ICILS2013                 # set this
  preset: icils
  responses: "BSG???I1.sav"
choices:
  irf: [1pl, 2pl]
  omitted: [wrong, ignored]
  not_reached: [ignored, wrong]
  dif: [ignore, partial]
statistics: [mean, sd, p10, p90]
