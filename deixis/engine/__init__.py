"""Everything that computes. No Qt."""
