# The paper's grid for the weight of SVPC's re-simulator:
#   python jobs/sweep.py --config jobs/configs/sweep_svpc_lambda.yaml --data DATA
base:
  task: svpc
  preset: small
space:
  model.lambda: {choice: [0, 0.25, 0.5, 0.75, 1]}
search: grid
metric: cider
asha: {enabled: false}
