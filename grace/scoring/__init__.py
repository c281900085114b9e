"""The scorers of candidate answers, and the combiner that weighs them."""
