"""Floor plans, and where the furniture goes."""
