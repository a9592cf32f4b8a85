"""The command line and the window. Wires the rest together."""
