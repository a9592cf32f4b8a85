"""How Video-3D LLM is taught."""
