"""The ledger: the schema `rowcall`, which says what is loaded, built and published."""
