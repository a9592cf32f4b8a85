"""The Qt window. `state` holds what is shown, `backend` fills it from the child processes, and panels subscribe."""
