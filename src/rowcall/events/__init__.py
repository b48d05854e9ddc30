"""Notifications become Prefect events, and events start runs."""
