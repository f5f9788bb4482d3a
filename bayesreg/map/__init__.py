"""Finding the mode: coordinate descent along ladders, EM, composite gradient and subset search."""
