"""How SynFormer3D is taught."""
