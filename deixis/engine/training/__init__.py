"""One trainer, and what it teaches each model from."""
