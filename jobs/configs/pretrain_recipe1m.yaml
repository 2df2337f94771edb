# The paper's pretraining, for GPUs:
#   python jobs/pretrain.py --config jobs/configs/pretrain_recipe1m.yaml --data FOLDER_WITH_LAYER1_JSON
preset: paper
name: recipe1m
train:
  precision: float32 # as the authors train
validation:
  metric: oracle_meteor # as the authors choose their checkpoint; needs Java
checkpoint:
  every_minutes: 15
