"""Descriptions of a scene, each checked against its graph as it is made."""
