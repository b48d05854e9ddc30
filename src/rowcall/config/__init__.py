"""`rowcall.yml`: its models, and how it is read."""
