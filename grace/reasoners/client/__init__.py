"""Calls a reasoner with retries, a budget and a reply store."""
