"""What people add to a data set. No Qt, no torch."""
