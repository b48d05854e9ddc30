"""`rowcall add`: looks at a source, and writes its settings, its dbt source and its staging models."""
