"""Files of points or faces."""
