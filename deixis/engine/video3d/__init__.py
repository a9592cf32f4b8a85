"""Video-3D LLM: a video language model whose tokens know where in the room they are."""
