"""Scoring predictions against a benchmark, and saying why each failure failed. Only `running` needs the models."""
