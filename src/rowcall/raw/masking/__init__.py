"""Keeps the values of excluded and hashed columns out of the warehouse, for every kind of source."""
