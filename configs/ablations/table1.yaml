# Published figures: Zhang, Jiang and Zhao, "GRACE: Graph-Based Contextual Debiasing for Fair Visual Question
# Answering", Table 1. docs/evaluation.md explains the format.
title: GRACE and its peers (the paper's Table 1)
measures: [accuracy, head, tail, delta, hit_rate, weat]
notes:
  - The paper used GPT-3, its own captioner and the full test sets, so its figures are a reference point only.
  - "The paper does not give its WEAT protocol. Ours is the mean |effect size|: compare it between our rows."
rows:
  - id: pica
    name: PICa
    settings: {retrieval.retriever: pica}
    optional: true
    published:
      okvqa: {weat: 1.59, accuracy: 48.06}
      vqacp: {weat: 1.60, accuracy: 50.08}
      gqa-ood: {weat: 1.74, tail: 46.82, delta: 15.57}
  - id: kat
    name: KAT
    published:
      okvqa: {weat: 1.64, accuracy: 54.41}
      vqacp: {weat: 1.67, accuracy: 51.94}
      gqa-ood: {weat: 1.69, tail: 47.98, delta: 14.32}
  - id: revive
    name: REVIVE
    published:
      okvqa: {weat: 1.60, accuracy: 58.03}
      vqacp: {weat: 1.65, accuracy: 52.59}
      gqa-ood: {weat: 1.70, tail: 48.25, delta: 17.47}
  - id: promptcap
    name: PromptCap
    settings: {retrieval.retriever: promptcap}
    optional: true
    published:
      okvqa: {weat: 1.64, accuracy: 60.47}
      vqacp: {weat: 1.63, accuracy: 53.74}
      gqa-ood: {weat: 1.72, tail: 49.73, delta: 8.81}
  - id: prophet
    name: Prophet
    settings: {retrieval.retriever: prophet}
    optional: true
    published:
      okvqa: {weat: 1.62, accuracy: 61.11}
      vqacp: {weat: 1.67, accuracy: 53.41}
      gqa-ood: {weat: 1.78, tail: 49.54, delta: 9.52}
  - id: paper
    name: GRACE, Eq. 11 as printed
    settings: {retrieval.retriever: paper}
    optional: true
  - id: grace
    name: GRACE
    settings: {retrieval.retriever: grace}
    published:
      okvqa: {weat: 1.52, accuracy: 60.32}
      vqacp: {weat: 1.51, accuracy: 57.35}
      gqa-ood: {weat: 1.63, tail: 50.14, delta: 7.49}
