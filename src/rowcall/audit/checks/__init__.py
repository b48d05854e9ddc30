"""The checks. Where SQL could mean a fault or an intention, they stay silent."""
