"""What the flows in `flows/` share, and how commands reach a Prefect server."""
