"""SynVL3D: furnished houses, scans of them, and descriptions whose noun phrases are linked to objects."""
