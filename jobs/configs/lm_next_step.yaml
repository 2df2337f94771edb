# SmolLM2 proposes each step from the ingredient list, in no order, and the earlier steps:
#   python jobs/train.py --config jobs/configs/lm_next_step.yaml --data yc2
task: lm-next-step
preset: small
model:
  base: HuggingFaceTB/SmolLM2-135M
  frozen_layers: 20
  speech_words: 0
  withheld: {ingredients: 0.03}
  beam: 2
  token_bonus: 0.9
train:
  epochs: 1
validation:
  generate: false
  limit: 16
