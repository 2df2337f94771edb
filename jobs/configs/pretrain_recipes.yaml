# The small GEPSAN, copying from the ingredient list. It suits some tens of thousands of recipes and a few cores:
#   python jobs/pretrain.py --config jobs/configs/pretrain_recipes.yaml --data recipes/ --workers 2
preset: small
model:
  copy_ingredients: true
  hide_ingredients: 0.1
train:
  batch_size: 64
  feature_noise: 0.3
validation:
  limit: 300
