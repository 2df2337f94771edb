# The paper's SVPC, or with --task one of its baselines. It has not been run on the data that docs/papers.md names.
#   python jobs/train_svpc.py --config jobs/configs/svpc_paper.yaml --variant vivt
task: svpc
preset: paper
data:
  source: yc2-paper
  word_vectors: glove.6B.300d.txt
train:
  precision: float32 # as the authors train
