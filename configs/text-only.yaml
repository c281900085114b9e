# A language model answers from captions and detected objects, and no model reads image embeddings.
perception:
  image_encoders: []
reasoner:
  name: local
