"""Sources whose rows come from a function of the project, or from the dlt source that it returns."""
