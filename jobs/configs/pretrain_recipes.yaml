# The small GEPSAN, copying from the ingredient list. It suits some tens of thousands of recipes and a few cores:
#   python jobs/pretrain.py --config jobs/configs/pretrain_recipes.yaml --data recipes/ --workers 2
preset: small
model:
  copy_ingredients: true
  hide_ingredients: 0.1
train:
  epochs: 1 # more is better, if you have the time
  feature_noise: 0.3
validation:
  limit: 300
  every_steps: 1000
