# Flan-T5 captions each step from its speech, with or without the ingredient list:
#   python jobs/train.py --config jobs/configs/lm_captions.yaml --data yc2 --register captioner
task: lm-captions
preset: small
model:
  base: google/flan-t5-small
  frozen_layers: 5
  dropout: 0
  speech_words: 48
  earlier_steps: 0
  withheld: {ingredients: 0.5}
  beam: 3
  token_bonus: 0.9
  repeat_penalty: 0.6
  guess_penalty: 1.5
optim:
  lr: 1.0e-3
train:
  batch_size: 3
  epochs: 2
validation:
  generate: false
