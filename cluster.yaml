# A GPU cluster on AWS for the `paper` recipe. From the root of the checkout:
#
#   ray up cluster.yaml
#   ray rsync-up cluster.yaml MY_CURVES/ /shared/corpus/
#   ray submit --tmux cluster.yaml train.py -- --recipe paper --corpus /shared/corpus \
#       --out /shared/work --gpu --workers 8
#   ray attach --tmux cluster.yaml    # to watch it; without --tmux, a dropped connection ends it
#   ray rsync-down cluster.yaml /shared/work/da-pfn.safetensors .
#   ray down cluster.yaml
#
# /shared is your EFS file system, which this file mounts in every node's container.
# Fill in the three values marked CHANGE. GPU machines start when training asks for them.
cluster_name: dabo
max_workers: 8
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-gpu
  container_name: dabo
  run_options:
    - --volume=/mnt/shared:/shared
    - --ulimit=nofile=65536:65536
    # This image expects a token, and an older `ray up` sends none. So the nodes share their own.
    - --env=RAY_AUTH_MODE=token
    - --env=RAY_AUTH_TOKEN_PATH=/shared/.ray-token

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      # CHANGE: an Ubuntu image in your region with Docker, NVIDIA's container toolkit and a driver
      # for CUDA 13. Ray's default, of Ubuntu 18.04, is too old.
      ImageId: &image ami-00000000000000000
      # CHANGE: a group that admits SSH, and all traffic from itself and to the file system.
      SecurityGroupIds: &groups [sg-00000000000000000]
      BlockDeviceMappings: &disk [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 96, GPU: 8}
    node_config:
      InstanceType: p4d.24xlarge
      ImageId: *image
      SecurityGroupIds: *groups
      BlockDeviceMappings: *disk

# Every node reads and writes the work folder. CHANGE: the address of your EFS file system.
initialization_commands:
  - sudo apt-get update -q && sudo apt-get install -qy nfs-common
  - sudo mkdir -p /mnt/shared
  - >-
    mountpoint -q /mnt/shared ||
    sudo mount -t nfs4 fs-00000000.efs.us-west-2.amazonaws.com:/ /mnt/shared
  - sudo chown 1000 /mnt/shared

# `ray submit` copies only the script, so every node installs the package from this checkout.
file_mounts:
  ~/dabo-source: .
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]
setup_commands:
  - >-
    cp -r ~/dabo-source /tmp/dabo-build &&
    pip install --constraint /tmp/dabo-build/constraints.txt /tmp/dabo-build &&
    rm -rf /tmp/dabo-build
  # The pinned PyTorch is built for CUDA 13 on Linux. Stop here if the node got another build.
  - python -c "import torch; assert str(torch.version.cuda).startswith('13.'), torch.__version__"

head_start_ray_commands:
  - test -s /shared/.ray-token || (umask 077; python -c "import secrets; print(secrets.token_hex(32))" > /shared/.ray-token)
  - ray stop
  - ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
