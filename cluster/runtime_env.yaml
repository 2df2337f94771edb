# Runs the code of your checkout, not the cluster's own. From the checkout:
#   ray job submit --runtime-env cluster/runtime_env.yaml -- python jobs/pretrain.py
# .rayignore decides what is uploaded. The libraries are the cluster's. Put no credentials here: Ray keeps this.
working_dir: .
env_vars:
  PYTHONPATH: platform:models # for `python -m raycipe` and your own scripts; those in jobs/ manage without
  RAY_JOB_STOP_WAIT_TIME_S: "120" # time for `ray job stop` to save a checkpoint
