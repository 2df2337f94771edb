# A CPU head, and up to 8 GPUs that come and go with the work. Change what is marked CHANGE, then from the checkout:
#   ray up cluster/aws.yaml
#   ray dashboard cluster/aws.yaml      # an SSH tunnel; leave it open
#   ray job submit --address http://127.0.0.1:8265 -- python jobs/pretrain.py
# docs/clusters.md lists what the two instance profiles must allow.
cluster_name: raycipe
max_workers: 2
idle_timeout_minutes: 10
auth_mode: token # `ray up` sends your ~/.ray/auth_token, and makes one if there is none

provider:
  type: aws
  region: us-west-2 # CHANGE to the bucket's region
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # it runs drivers, and never a worker
    node_config:
      InstanceType: m6i.2xlarge
      IamInstanceProfile: {Name: raycipe-head}
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      MetadataOptions: &metadata {HttpTokens: required}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
  gpu:
    min_workers: 0
    max_workers: 2 # for spot machines, swap this number with the one below
    resources: {CPU: 48, GPU: 4}
    node_config: &gpu
      InstanceType: g5.12xlarge
      IamInstanceProfile: {Name: raycipe-worker}
      ImageId: *image
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk
  gpu-spot:
    min_workers: 0
    max_workers: 0
    resources: {CPU: 48, GPU: 4}
    node_config:
      <<: *gpu
      InstanceMarketOptions: {MarketType: spot}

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

# CHANGE the store. Jobs inherit it, and the folder that Ray starts in. The two limits are the sums over all the workers
# that may come. Keep them in step with the node types: Ray tells no job how far it can grow.
head_start_ray_commands:
  - ray stop
  - >-
    cd ~/raycipe && ulimit -n 65536 &&
    RAYCIPE_STORE=s3://your-bucket/raycipe RAYCIPE_MAX_CPUS=96 RAYCIPE_MAX_GPUS=8 RAY_JOB_STOP_WAIT_TIME_S=120
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - cd ~/raycipe && ulimit -n 65536 && ray start --address=$RAY_HEAD_IP:6379
