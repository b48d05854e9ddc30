"""Compares what each table gains and loses with the table's own past."""
