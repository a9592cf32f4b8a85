"""Finding the likely mistakes in descriptions, from their words and their scenes alone."""
