"""The ways in which one object comes first among others, each followed by its opposite."""

BY_DISTANCE = ("closest", "farthest")
BY_SIDE = ("leftmost", "rightmost")
BY_BODY = ("largest", "smallest", "tallest", "shortest", "highest", "lowest")
RANKS = (*BY_DISTANCE, *BY_SIDE, *BY_BODY)
