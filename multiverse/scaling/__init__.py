"""The analytical choices: scoring, DIF, linking, trend and the reporting scale."""
