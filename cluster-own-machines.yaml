# Your own machines, reached over SSH. Each needs Python 3.11 or later, and the same shared folder
# at the same path. From the root of the checkout:
#
#   ray up cluster-own-machines.yaml
#   ray submit cluster-own-machines.yaml train.py -- --corpus /shared/corpus --out /shared/work
#
# Fill in the values marked CHANGE.
cluster_name: dabo

provider:
  type: local
  head_ip: 192.0.2.10 # CHANGE
  worker_ips: [192.0.2.11, 192.0.2.12] # CHANGE

auth:
  ssh_user: ubuntu # CHANGE

# `ray submit` copies only the script, so every node installs the package from this checkout.
file_mounts:
  ~/dabo-source: .
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]
setup_commands:
  - python3 -m venv ~/dabo-env && ~/dabo-env/bin/pip install "ray[default]" ~/dabo-source
  - grep -q dabo-env ~/.bashrc || echo 'source ~/dabo-env/bin/activate' >> ~/.bashrc

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
