# Teaches DA-PFN to read earlier runs, and leaves its forecasts for a cold search as they are.
base: default

da-pfn:
  forecaster:
    init: bundled
    batch_size: 2000
    memory: 1
    shares: {diffusion: 0, parametric: 0.7, real: 0.3}
    optimisation: {steps: 5000, learning_rate: 0.003, warmup: 0.02, seed: 3}
