"""`rowcall check --trial`: a small pipeline in a scratch warehouse, and a report of it that is safe to share."""
