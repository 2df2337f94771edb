# The weight of SVPC's re-simulator, and the annealing of its Gumbel temperature:
#   python jobs/sweep.py --config jobs/configs/sweep_svpc.yaml --data DATA [--model.streams speech]
base:
  task: svpc
  preset: small
  model.temperature_schedule: {initial: 2, length: 0.2, length_unit: run}
space:
  model.lambda: {uniform: [0, 1.5]}
  model.temperature: {log: [0.1, 1]}
  model.temperature_schedule.shape: {choice: [constant, linear, cosine]}
  model.temperature_schedule.length:
    uniform: [0.1, 0.6]
    when: {model.temperature_schedule.shape: [linear, cosine]}
metric: cider
direction: maximize
trials: 16
