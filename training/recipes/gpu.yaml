# `default` at a larger size, on one GPU with 16 CPU cores, which draw its batches.
base: default

da-pfn:
  diffusion:
    batch_size: 4096
    optimisation: {steps: 6000, loaders: 3, checkpoint_every: 1000}
  forecaster:
    network: {width: 192, layers: 5, heads: 6, regressions: 3}
    batch_size: 20000
    optimisation: {steps: 20000, loaders: 14, checkpoint_every: 2000}

cd-pfn:
  diffusion:
    batch_size: 1024
    optimisation: {steps: 3000, loaders: 1, checkpoint_every: 1000}
  forecaster:
    batch_size: 2048
    optimisation: {steps: 8000, loaders: 3, checkpoint_every: 2000}
