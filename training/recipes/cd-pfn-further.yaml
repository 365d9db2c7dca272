# The last of the bundled CD-PFN's runs. The everyday families' late, large gains belong in a
# forecast's tail: at their full weight they also move the median of an ordinary curve.
base: default

corpus:
  held_out: [gemstones, lemur, mlpf, nasbench_nlp]
  emphasis:
    algoperf: 1
    algorithmic: 0.35
    autoencoder: 0.5
    policy_gradient: 0.2
    q_learning: 0.2
    regression: 0.35
    sample: 1.5
    transformer: 1

cd-pfn:
  forecaster:
    shares: {diffusion: 0, parametric: 0.33, real: 0.67}
    optimisation: {steps: 9000, learning_rate: 0.002, cooldown: 0.7, seed: 2}
