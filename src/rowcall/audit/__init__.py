"""Follows rows from source to mart, and finds where they go missing. It knows no pipeline by name."""
