"""The demo: its sample data, and the function that runs the pipeline on it."""
