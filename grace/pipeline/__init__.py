"""The stages over a run directory. These functions are the Python API."""
