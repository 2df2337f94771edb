# GEPSAN's loss weights and KL annealing:
#   python jobs/sweep.py --config jobs/configs/sweep_gepsan.yaml --data DATA
base:
  preset: small
  # The paper's ramp, which starts after 2% of its run and takes 12% of it.
  model.beta_schedule: {shape: linear, start: 0.02, start_unit: run, length: 0.12, length_unit: run}
space:
  model.alpha: {log: [1, 30]}
  model.beta: {log: [0.01, 0.5]}
  model.gamma: {uniform: [0, 2]}
  model.beta_schedule.shape: {choice: [linear, cosine, cyclical, constant]}
  model.beta_schedule.length:
    uniform: [0.03, 0.17]
    when: {model.beta_schedule.shape: [linear, cosine, cyclical]}
metric: oracle_cider # the best of five candidates, which an ignored latent cannot win
direction: maximize
trials: 16
