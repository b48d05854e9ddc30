"""Enrichment: never pay twice for an answer, and never pay more than was allowed."""
