"""`rowcall trace`: where particular rows come from, where they went, and what lost them."""
