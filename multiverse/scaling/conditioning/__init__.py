"""The conditioning stage, with item parameters fixed: latent regressions, subgroups and student scores."""
