# Teaches DA-PFN to read earlier runs, and leaves its forecasts for a cold search as they are.
base: further

da-pfn:
  forecaster:
    memory: 1
    shares: {diffusion: 0.25, parametric: 0.35, real: 0.4}
    optimisation: {steps: 2500, learning_rate: 0.002, seed: 4}
