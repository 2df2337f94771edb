# A fixed list of machines that you reach by SSH, each with the same python3. Change what is marked CHANGE, then
# from the checkout:
#   ray up cluster/machines.yaml
#   ray dashboard cluster/machines.yaml      # an SSH tunnel; leave it open
#   ray job submit --address http://127.0.0.1:8265 -- python jobs/pretrain.py
# For S3, put keys and endpoint in ~/.aws on the head. Each job hands them to its workers.
cluster_name: raycipe
auth_mode: token # `ray up` sends your ~/.ray/auth_token, and makes one if there is none

provider:
  type: local
  head_ip: 192.0.2.10 # CHANGE, to addresses on a private network
  worker_ips: [192.0.2.11, 192.0.2.12]
auth:
  ssh_user: ubuntu # CHANGE
  ssh_private_key: ~/.ssh/raycipe # CHANGE; it is copied to the head, so make one for this cluster alone

# Code only: no store and no data.
file_mounts:
  ~/raycipe/cluster: ./cluster
  ~/raycipe/jobs: ./jobs
  ~/raycipe/models/raycipe_models: ./models/raycipe_models
  ~/raycipe/platform/raycipe: ./platform/raycipe
  ~/raycipe/constraints.txt: ./constraints.txt
  ~/raycipe/pyproject.toml: ./pyproject.toml
  ~/raycipe/README.md: ./README.md
rsync_exclude: [__pycache__]
setup_commands:
  - bash ~/raycipe/cluster/install.sh

# CHANGE the store, to S3 or a folder that every machine mounts. Jobs inherit it, and the folder that Ray starts in.
# CHANGE the two limits to the sums over all machines, so that a job knows of those that have yet to join. Without
# GPUs, set RAYCIPE_MAX_GPUS=0. To have the head work too, take out --num-cpus and --num-gpus.
# Autoscaler v2 counts the head as one of the listed workers and never starts the last machine, so this uses v1.
head_start_ray_commands:
  - ray stop
  - >-
    cd ~/raycipe && RAY_enable_autoscaler_v2=0
    RAYCIPE_STORE=s3://your-bucket/raycipe RAYCIPE_MAX_CPUS=32 RAYCIPE_MAX_GPUS=2 RAY_JOB_STOP_WAIT_TIME_S=120
    ray start --head --port=6379 --num-cpus=0 --num-gpus=0 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - cd ~/raycipe && ray start --address=$RAY_HEAD_IP:6379
