"""What houses are furnished with: the kinds of thing, their meshes, and what has been measured of each."""
