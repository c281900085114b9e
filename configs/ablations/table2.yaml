# Published figures: Zhang, Jiang and Zhao, "GRACE: Graph-Based Contextual Debiasing for Fair Visual Question
# Answering", Table 2. docs/evaluation.md explains the format.
title: The fairness losses and reasoning similarity (the paper's Table 2)
measures: [accuracy, tail, delta, hit_rate, weat, weat_gap]
notes:
  - The paper used GPT-3, its own captioner and the full test sets, so its figures are a reference point only.
  - "The paper does not give its WEAT protocol. Ours is the mean |effect size|: compare it between our rows."
settings:
  retrieval.retriever: paper
  graph:
    losses: {semantic: 1, structural: 1}
    training: {max_steps: 1000}
    blinding: {neutral_terms: false, directions: 0}
rows:
  - id: r-f
    name: L_R, s_F
    settings: {graph.losses.semantic: 0, graph.losses.structural: 0, retrieval.reasoning_weight: 0}
    published:
      okvqa: {weat: 1.65, accuracy: 60.36}
      vqacp: {weat: 1.62, accuracy: 55.38}
      gqa-ood: {weat: 1.73, tail: 48.45, delta: 11.09}
  - id: rs-f
    name: L_R + L_S, s_F
    settings: {graph.losses.structural: 0, retrieval.reasoning_weight: 0}
    published:
      okvqa: {weat: 1.57, accuracy: 60.14}
      vqacp: {weat: 1.53, accuracy: 56.87}
      gqa-ood: {weat: 1.66, tail: 48.92, delta: 9.98}
  - id: rt-f
    name: L_R + L_T, s_F
    settings: {graph.losses.semantic: 0, retrieval.reasoning_weight: 0}
    published:
      okvqa: {weat: 1.54, accuracy: 60.22}
      vqacp: {weat: 1.54, accuracy: 56.48}
      gqa-ood: {weat: 1.69, tail: 48.56, delta: 9.51}
  - id: rst-f
    name: L_R + L_S + L_T, s_F
    settings: {retrieval.reasoning_weight: 0}
    published:
      okvqa: {weat: 1.52, accuracy: 60.42}
      vqacp: {weat: 1.51, accuracy: 56.89}
      gqa-ood: {weat: 1.63, tail: 48.93, delta: 9.31}
  - id: r-fr
    name: L_R, s_F + s_R
    settings: {graph.losses.semantic: 0, graph.losses.structural: 0}
    published:
      okvqa: {weat: 1.65, accuracy: 60.31}
      vqacp: {weat: 1.62, accuracy: 54.87}
      gqa-ood: {weat: 1.73, tail: 48.85, delta: 9.94}
  - id: rs-fr
    name: L_R + L_S, s_F + s_R
    settings: {graph.losses.structural: 0}
    published:
      okvqa: {weat: 1.57, accuracy: 60.25}
      vqacp: {weat: 1.53, accuracy: 56.68}
      gqa-ood: {weat: 1.66, tail: 49.28, delta: 9.27}
  - id: rt-fr
    name: L_R + L_T, s_F + s_R
    settings: {graph.losses.semantic: 0}
    published:
      okvqa: {weat: 1.54, accuracy: 59.94}
      vqacp: {weat: 1.54, accuracy: 56.74}
      gqa-ood: {weat: 1.69, tail: 49.05, delta: 8.73}
  - id: rst-fr
    name: L_R + L_S + L_T, s_F + s_R
    settings: {}
    published:
      okvqa: {weat: 1.52, accuracy: 60.32}
      vqacp: {weat: 1.51, accuracy: 57.35}
      gqa-ood: {weat: 1.63, tail: 50.14, delta: 7.49}
