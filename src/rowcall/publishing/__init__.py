"""Versions and published tables: their stored state, plans that change it, and the one function that applies a plan."""
