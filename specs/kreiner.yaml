# Kreiner's (2011) first analysis of PISA 2006 reading, for `multiverse diagnose`.
# Only booklet 6 has all twenty of his items, so `complete` selects its students.
title: The Rasch model in booklet 6 of PISA 2006 reading
data:
  example: pisa2006_reading
choices:
  irf: [1pl]
errors: []
diagnostics:
  - rasch:
      items: &twenty [R055Q02, R055Q03, R055Q05, R067Q01, R067Q04, R067Q05, R104Q01, R104Q02, R104Q05, R111Q01,
                      R111Q06B, R219Q02, R220Q01, R220Q04, R220Q05, R220Q06, R227Q01, R227Q02T, R227Q03, R227Q06]
      complete: true
  - subsets:
      items: *twenty
      complete: true
      size: 6
      named:                    # he picked these to favour and to disfavour the UK (1, 2) and Denmark (3, 4)
        - Subset 1 = R055Q02 + R055Q03 + R104Q01 + R104Q02 + R219Q02 + R227Q06
        - Subset 2 = R067Q04 + R111Q06B + R220Q01 + R220Q04 + R220Q05 + R220Q06
        - Subset 3 = R055Q02 + R104Q01 + R111Q01 + R219Q02 + R220Q05 + R220Q06 + R227Q01 + R227Q02T + R227Q06
        - Subset 4 = R055Q03 + R067Q04 + R067Q05 + R104Q05 + R220Q04 + R227Q03
