# The paper's model on 8 GPUs, each with the paper's batch of 50. These settings have not been run.
#   ray job submit -- python jobs/pretrain.py --config jobs/configs/pretrain_8gpu.yaml --data s3://BUCKET/recipe1m
# For the paper's own optimisation, use pretrain_recipe1m.yaml with --workers.
preset: paper
name: recipe1m-8gpu
cluster:
  workers: 8
  min_workers: 4 # outlives the loss of one machine of 4 GPUs
  gpus_per_worker: 1
  cpus_per_worker: 4
train:
  batch_size: 400
optim:
  lr: 2.8e-4 # the paper's, times the square root of 8
model:
  beta_schedule:
    length: 12500 # steps: as many recipes as the paper's 100,000
validation:
  metric: oracle_meteor # needs Java
checkpoint:
  every_minutes: 5
