"""Follows SQL through the models: back from a column to where it comes from, and forward from a raw table's rows."""
