"""The 3D view: points drawn by OpenGL on a thread of their own, with boxes and frustums painted over them by Qt."""
