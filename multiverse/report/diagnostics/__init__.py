"""The report's sections on diagnostics.

Each analysis has a module that converts its tables to an `AnalysisContent`, registered in
`sections.CONTENT_BUILDERS`.
"""
