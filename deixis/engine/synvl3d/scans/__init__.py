"""What a scanner and a detector would make of a house."""
