# Both networks from scratch, on one CPU core. `gpu` is the same at a larger size.
version: 1

corpus:
  held_out: [lemur, mlpf, nasbench_nlp, scan_bench, mixture_of_experts, next_item]
  # The shapes are made up, and these accuracies hardly move after their first step.
  exclude: [shapes, algoperf/ogbg*]
  emphasis: {arlbench: 0.5, baker: 1.5, algoperf: 0.6, lcbench: 3, taskset: 3}

da-pfn:
  diffusion:
    channels: [96, 128, 192]
    patch: 7
    cuts: 5000
    batch_size: 512
    optimisation: {steps: 2500, learning_rate: 0.003, muon: true, average: 0.998}
  sampling: {shards: 100, groups: 40, curves: 250, steps: 8}
  forecaster:
    network: {width: 128, layers: 4, heads: 4, bins: 100, regressions: 2}
    batch_size: 3000
    shares: {diffusion: 0.15, parametric: 0.3, real: 0.55}
    memory: 0.2
    steered: 0.1
    optimisation:
      steps: 28000
      learning_rate: 0.0025
      muon: true
      weight_decay: 0.03
      warmup: 0.015
      cooldown: 0.7

cd-pfn:
  diffusion:
    channels: [64, 96, 128]
    patch: 7
    cuts: 3000
    batch_size: 256
    optimisation: {steps: 1500, learning_rate: 0.003, muon: true, average: 0.995}
  sampling: {shards: 10, groups: 40, curves: 250, steps: 12}
  forecaster:
    network: {width: 96, layers: 3, heads: 4, bins: 128}
    batch_size: 256
    shares: {diffusion: 0.05, parametric: 0.3, real: 0.65}
    optimisation: {steps: 20000, learning_rate: 0.002, muon: true, weight_decay: 0.03, cooldown: 0.7}
