# SVPC on a few hundred videos of stills, encoded with a CLIP-like model:
#   python jobs/train_svpc.py --config jobs/configs/svpc_stills.yaml --data youcook2_frames/
task: svpc
preset: small
model:
  variant: v
  standardize_features: true
  min_word_count: 2
train:
  epochs: 24
validation:
  every_steps: 100
