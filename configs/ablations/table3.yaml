# Published figures: Zhang, Jiang and Zhao, "GRACE: Graph-Based Contextual Debiasing for Fair Visual Question
# Answering", Table 3. docs/evaluation.md explains the format.
title: Hit rate of the examples (the paper's Table 3)
measures: [hit_rate]
notes:
  - The paper used 20 examples, its own captioner and the full pools, so its figures are a reference point only.
rows:
  - id: pica
    name: PICa
    settings: {retrieval.retriever: pica}
    published: {okvqa: {hit_rate: 56.71}, vqacp: {hit_rate: 51.47}, gqa-ood: {hit_rate: 52.57}}
  - id: promptcap
    name: PromptCap
    settings: {retrieval.retriever: promptcap}
    optional: true
    published: {okvqa: {hit_rate: 78.83}, vqacp: {hit_rate: 64.45}, gqa-ood: {hit_rate: 59.46}}
  - id: prophet
    name: Prophet
    settings: {retrieval.retriever: prophet}
    optional: true
    published: {okvqa: {hit_rate: 82.65}, vqacp: {hit_rate: 63.79}, gqa-ood: {hit_rate: 58.79}}
  - id: f
    name: s_F
    settings: {retrieval.retriever: paper, retrieval.reasoning_weight: 0}
    published: {okvqa: {hit_rate: 79.07}, vqacp: {hit_rate: 74.82}, gqa-ood: {hit_rate: 71.57}}
  - id: r
    name: s_R
    settings: {retrieval.retriever: paper, retrieval.feature_weight: 0}
    published: {okvqa: {hit_rate: 68.34}, vqacp: {hit_rate: 60.74}, gqa-ood: {hit_rate: 62.64}}
  - id: fr
    name: s_F + s_R
    settings: {retrieval.retriever: paper}
    published: {okvqa: {hit_rate: 81.50}, vqacp: {hit_rate: 79.95}, gqa-ood: {hit_rate: 73.65}}
  - id: grace
    name: The grace retriever
    settings: {retrieval.retriever: grace}
  - id: random
    name: Random examples
    settings: {retrieval.retriever: random}
