"""Readers of documents and tables, which keep headings and column names and remove markup."""
