# The method as the paper prints it: fairness from the three losses alone, implicit knowledge from the
# reasoner, and examples by Eq. 11 alone.
perception:
  image_encoders: []
graph:
  losses: {reconstruction: 1, semantic: 1, structural: 1}
  training: {max_steps: 1000}
  blinding: {neutral_terms: false, directions: 0}
knowledge:
  implicit: true
retrieval:
  retriever: paper
