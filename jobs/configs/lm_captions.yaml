# Flan-T5 captions each step from its speech, with or without the ingredient list:
#   python jobs/train.py --config jobs/configs/lm_captions.yaml --data yc2 --register captioner
task: lm-captions
preset: small
model:
  base: google/flan-t5-small
  frozen_layers: 2
  dropout: 0
optim:
  lr: 7.0e-4
train:
  batch_size: 3
  epochs: 2
validation:
  generate: false
