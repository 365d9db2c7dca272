# Your own machines, reached over SSH. Each needs Python 3.11 or later, the same shared folder at
# the same path, and for GPUs a driver for CUDA 13. The head needs tmux. From the checkout's root:
#
#   ray up cluster-own-machines.yaml
#   ray submit --tmux cluster-own-machines.yaml train.py -- \
#       --corpus /shared/corpus --out /shared/work
#
# Fill in the values marked CHANGE.
cluster_name: dabo

provider:
  type: local
  head_ip: 192.0.2.10 # CHANGE
  worker_ips: [192.0.2.11, 192.0.2.12] # CHANGE

auth:
  ssh_user: ubuntu # CHANGE
  # CHANGE: a key with no passphrase. Ray copies it to the head, which starts the workers with it.
  ssh_private_key: ~/.ssh/dabo_cluster

# `ray submit` copies only the script, so every node installs the package from this checkout.
file_mounts:
  ~/dabo-source: .
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]
setup_commands:
  - >-
    python3 -m venv ~/dabo-env &&
    ~/dabo-env/bin/pip install -c ~/dabo-source/constraints.txt "ray[default]" ~/dabo-source
  - grep -q dabo-env ~/.bashrc || echo 'source ~/dabo-env/bin/activate' >> ~/.bashrc

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
