"""The joint model of scores, omissions and response times, built on the `AuxiliaryData` extension point."""
