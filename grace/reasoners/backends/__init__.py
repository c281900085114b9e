"""The built-in reasoners."""
