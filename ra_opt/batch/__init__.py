"""Runs that last all night: a store that survives being killed, and workers on other machines."""
