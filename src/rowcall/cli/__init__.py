"""The `rowcall` command. A command imports what it needs when it runs, so that the quick ones start quickly."""
