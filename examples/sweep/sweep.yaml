program: train.py
metric: {name: val_loss, goal: minimize}
run_cap: 40
parameters:
  lr: {distribution: log_uniform_values, min: 1e-5, max: 0.1}
  momentum: {min: 0.0, max: 0.95}
  width: {values: [64, 128, 256]}
dabo: {max_t: 20, resumable: true}
