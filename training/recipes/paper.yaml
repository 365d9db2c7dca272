# The papers' network sizes and sample counts, for a GPU cluster of up to 64 workers.
# The numbers of training steps are this project's own choice.
base: default

da-pfn:
  diffusion: &diffusion
    channels: [64, 128, 256, 512]
    patch: 1
    cuts: 20000
    batch_size: 128
    optimisation:
      {steps: 50000, batches: 64, learning_rate: 0.0005, muon: false, average: 0.9995}
  sampling: {shards: 200, groups: 10, curves: 500, steps: 50}
  forecaster:
    network: {width: 512, layers: 6, heads: 8, bins: 1000}
    batch_size: 6000
    optimisation: {steps: 100000, batches: 64, learning_rate: 0.001}

cd-pfn:
  diffusion: *diffusion
  sampling: {shards: 200, groups: 10, curves: 500, steps: 50}
  forecaster:
    network: {width: 512, layers: 6, heads: 8, bins: 1024}
    batch_size: 256
    optimisation: {steps: 50000, batches: 64, learning_rate: 0.001}
