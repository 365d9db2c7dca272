# One more stage for DA-PFN, from the bundled weights. About half an hour on one CPU core.
base: default

da-pfn:
  diffusion:
    cuts: 3000
    optimisation: {steps: 2500}
  sampling: {shards: 30, curves: 200}
  forecaster:
    init: bundled
    batch_size: 2000
    shares: {diffusion: 0.25, parametric: 0.55, real: 0.2}
    optimisation: {steps: 1600, learning_rate: 0.001, warmup: 0.02, seed: 2}
