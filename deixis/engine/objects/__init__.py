"""Finding the objects of a raw scan, and naming them."""
