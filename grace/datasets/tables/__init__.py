"""Users' tables: JSON Lines, CSV, TSV, XLSX, JSON, Parquet and rows in memory. See `docs/own-data.md`."""
