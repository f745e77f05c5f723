# The OECD's text files of PISA 2006 and their SPSS control files, in one folder.
title: PISA 2006 science
data:
  folder: PATH/TO/PISA2006                  # set this
  preset: pisa2000
  domain: science                           # or reading, mathematics
  responses: INT_Cogn06_T_Dec07.txt         # the raw codes: in the scored file, omissions are 0 already
  control: PISA2006_SPSS_cognitive_item.*  # .txt as published, or .sps
  join: {file: INT_Stu06_Dec07.txt, control: PISA2006_SPSS_student.*}
choices:
  irf: [1pl, 2pl]
  omitted: [wrong, ignored]
  not_reached: [two-step, ignored, wrong]
  dif: [ignore, partial]
statistics: [mean, sd, p10, p90]
