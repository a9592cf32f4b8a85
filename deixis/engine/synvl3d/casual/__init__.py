"""Careless talk about a room, made up as it is needed. Unlike a data set's descriptions, it may fit a rival too."""
