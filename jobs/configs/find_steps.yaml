# Finds the steps of a whole video in its timed speech. Prepare the data with --transcripts.
#   python jobs/train.py --config jobs/configs/find_steps.yaml --data yc2-whole --register finder
task: find-steps
preset: small
model:
  members: 3
train:
  epochs: 9
