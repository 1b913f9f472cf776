"""Benchmarks of suifang beside PostgreSQL, SQLite and DuckDB."""
