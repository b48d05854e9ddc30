"""Builds the dbt nodes that are due, layer by layer, and publishes the pipelines whose checks pass."""
