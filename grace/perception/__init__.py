"""Features of photos: embeddings, tags, fingerprints, objects and captions."""
