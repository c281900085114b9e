# docs/evaluation.md explains the format.
title: The reasoning network's objective (an analogue of the paper's Table 5)
measures: [accuracy, head, tail, hit_rate]
settings: {retrieval.grace.count_weight: 0, retrieval.grace.gamma: 0}
notes:
  - No row counts boxes, which would hide what the network does with numbers.
  - The paper applies these methods to its captioner, so its figures do not compare.
  - Only the last row weighs the vote against the prior.
rows:
  - {id: ce, name: Cross-entropy, settings: {}}
  - {id: lpf, name: LPF, settings: {retrieval.network.objective: lpf}}
  - {id: focal, name: Focal, settings: {retrieval.network.objective: focal}}
  - {id: precomputed, name: Precomputed prior, settings: {retrieval.network.objective: precomputed}}
  - {id: rubi, name: RUBi, settings: {retrieval.network.objective: rubi}}
  - {id: lmh, name: LMH, settings: {retrieval.network.objective: lmh}}
  - {id: lmh-css, name: LMH + CSS, settings: {retrieval.network: {objective: lmh, css: true}}}
  - {id: grace, name: "Cross-entropy, LPF weights in the vote", settings: {retrieval.grace.gamma: 1}}
