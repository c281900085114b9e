"""Training objectives that resist language priors, and the classic VQA models that they train."""
