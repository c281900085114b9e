# docs/evaluation.md explains the format. With `--reasoner none`, leave out the rows `pica` and `reply`.
title: What each part of the default pipeline adds
measures: [accuracy, head, tail, hit_rate, balance, weat_gap]
rows:
  - {id: grace, name: Default, settings: {}}
  - {id: pica, name: PICa-style, optional: true, settings: {retrieval.retriever: pica}}
  - {id: reply, name: "The reasoner's reply, no vote", optional: true, settings: {prompt.vote_weight: 0}}
  - {id: no-ls, name: No L_S or blinding, settings: {graph.losses.semantic: 0}}
  - {id: no-lt, name: No L_T, settings: {graph.losses.structural: 0}}
  - {id: no-blinding, name: No blinding, settings: {graph.blinding: {neutral_terms: false, directions: 0}}}
  - {id: untrained, name: Untrained graph model, settings: {graph.training.max_steps: 0}}
  - {id: no-knowledge, name: No knowledge, settings: {graph.min_knowledge_similarity: 1}}
  - {id: no-sr, name: No s_R, settings: {retrieval.reasoning_weight: 0}}
  - {id: no-eq11, name: No s_F or s_R, settings: {retrieval.grace.graph_weight: 0}}
  - {id: no-answer-term, name: No predicted answer in the search, settings: {retrieval.grace.answer_weight: 0}}
  - {id: no-neighbours, name: No neighbours in the vote, settings: {retrieval.grace.neighbour_weight: 0}}
  - {id: lpf, name: LPF weights in the vote, optional: true, settings: {retrieval.grace.gamma: 1}}
  - {id: no-lpf, name: No LPF weights in the vote, optional: true, settings: {retrieval.grace.gamma: 0}}
  - {id: no-count, name: No count of boxes in the vote, settings: {retrieval.grace.count_weight: 0}}
  - {id: no-belief, name: No vote in the choice of examples, settings: {retrieval.grace.belief_weight: 0}}
  - {id: no-variety, name: No penalty on repeated answers, settings: {retrieval.grace.repeat_penalty: 0}}
  - {id: no-balance, name: No group balance, settings: {retrieval.grace.balance_penalty: 0}}
  - {id: no-neutral, name: No neutralised search, settings: {retrieval.grace.neutral: false}}
