"""The window's two child processes: one reads scans, the other runs the models. No Qt."""
