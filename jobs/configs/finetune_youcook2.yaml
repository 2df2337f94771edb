# A model from pretrain_recipes.yaml, carried on to YouCook2's sentences:
#   python jobs/finetune.py --config jobs/configs/finetune_youcook2.yaml --model gepsan@best --data yc2
optim:
  lr: 1.0e-3
train:
  batch_size: 16
  epochs: 5
  feature_noise: 0.3
