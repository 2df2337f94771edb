# Runs your checkout on a cluster that has Ray but not Raycipe's libraries. From the checkout:
#   ray job submit --runtime-env cluster/runtime_env_pip.yaml -- python jobs/pretrain.py --store s3://BUCKET/store
# Put no credentials here: Ray keeps this.
working_dir: .
env_vars:
  PYTHONPATH: platform:models
  RAY_JOB_STOP_WAIT_TIME_S: "120" # time for `ray job stop` to save a checkpoint
  # RAYCIPE_MAX_GPUS: "8" # what an autoscaled cluster can grow to
config:
  setup_timeout_seconds: 1800 # PyTorch for CUDA is some gigabytes
pip: # as in pyproject.toml. The cluster's own Ray satisfies its line, and only gets the extras
  - av>=18
  - boto3>=1.36
  - h5py>=3.10
  - huggingface-hub>=1
  - ijson>=3.3
  - jinja2>=3.1
  - matplotlib>=3.9
  - nltk>=3.9
  - numpy>=2
  - optuna>=4
  - peft>=0.22
  - pillow>=11
  - psutil>=6
  - pyarrow>=21
  - pycocoevalcap==1.2
  - pydantic>=2.11
  - pysubs2>=1.7
  - pyyaml>=6
  - ray[train,tune,data,default]>=2.55
  - rich>=13
  - ruptures>=1.1
  - safetensors>=0.5
  - scikit-learn>=1.5
  - scipy>=1.13
  - silero-vad>=6.3
  - tabulate>=0.9
  - tensorboardX>=2.6
  - torch>=2.11
  - tqdm>=4.66
  - transformers>=5.27
