"""The steps of `GraceModel`: selecting examples and the vote, and answering."""
