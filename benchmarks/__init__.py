"""Measurements of ra-opt. Each command stores records in a folder, and `tables` prints what is there."""
