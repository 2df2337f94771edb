# The paper's ablations: the full loss, then each of three terms left out:
#   python jobs/sweep.py --config jobs/configs/sweep_gepsan_ablations.yaml --data DATA
base:
  preset: small
  validation.samples: 5 # the auxiliary loss shows mostly in the best-of-5 scores
space:
  model.alpha: {choice: [10, 0]} # the small preset's; the paper's is 3
  model.pred_weight: {choice: [1, 0]}
  model.gamma: {choice: [1, 0]}
search: grid
max_changes: 1
metric: bleu4
asha: {enabled: false}
