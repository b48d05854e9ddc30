"""Delta tables of the raw, history, snapshot and published layers, kept equal to the warehouse."""
