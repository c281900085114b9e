"""Loads records from users' tables and Python objects, and downloads and imports the benchmarks."""
