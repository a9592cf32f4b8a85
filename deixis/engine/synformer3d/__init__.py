"""SynFormer3D: a transformer over a text's words and a scene's objects."""
