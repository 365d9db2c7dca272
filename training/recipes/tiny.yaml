# Every stage in seconds, to try the pipeline out. Its weights are of no use.
base: default

da-pfn: &small
  diffusion:
    channels: [16, 32]
    cuts: 20
    batch_size: 32
    optimisation: {steps: 40, batches: 2, muon: false, checkpoint_every: 20}
  sampling: {shards: 4, groups: 2, curves: 32, steps: 4}
  forecaster:
    network: {width: 32, layers: 2, heads: 2, bins: 32}
    batch_size: 100
    optimisation: {steps: 20, batches: 2, muon: false, checkpoint_every: 20}

cd-pfn: *small
