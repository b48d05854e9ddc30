"""Follows particular rows through the models, by having the warehouse run each SELECT of their SQL on those rows."""
