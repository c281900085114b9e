"""Greedy decoding and candidate scoring for local models."""
