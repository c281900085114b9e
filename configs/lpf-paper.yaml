# `grace train-vqa` at the LPF paper's size and schedule, for region features and a GPU.
# The paper gives the objective, the branch and the training; the widths are those of its UpDn.
vqa:
  model: updn
  loss: lpf
  gamma: 5
  word_dim: 300
  hidden_dim: 1024
  branch_dim: 2048
  dropout: 0.5
  max_answers: 3000
  training:
    learning_rate: 0.0003
    batch_size: 256
    epochs: 21
    max_steps: 1000000
    decay: 0
    precision: auto
