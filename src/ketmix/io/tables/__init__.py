"""Any table: its cells, its header and what its columns mean."""
