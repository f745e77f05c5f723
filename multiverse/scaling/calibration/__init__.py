"""The calibration stage: fit a calibration spec to the full sample and to its resamples."""
