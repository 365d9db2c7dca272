# The bundled weights. Sized for two CPU cores.
version: 1

corpus:
  held_out: [lemur, mlpf, nasbench_nlp]
  # These join several branches of a run end to end, or list its steps out of order.
  exclude:
    - llm_schedules/openwebtext2
    - llm_schedules/slimpajama
    - nmtlc/scratch_material*
    - nmtlc/scratch_ted*
  emphasis: {arlbench: 0.5, baker: 1.5, algoperf: 0.4, sample: 1.5, transformer: 1.5}

da-pfn:
  diffusion:
    channels: [96, 128, 192]
    patch: 7
    cuts: 5000
    batch_size: 256
    optimisation: {steps: 4500, learning_rate: 0.003, muon: true, average: 0.995}
  sampling: {shards: 100, groups: 40, curves: 250, steps: 6}
  forecaster:
    network: {width: 128, layers: 4, heads: 4, bins: 100}
    batch_size: 3000
    shares: {diffusion: 0.35, parametric: 0.55, real: 0.1}
    optimisation:
      steps: 8800
      learning_rate: 0.0025
      muon: true
      weight_decay: 0.03
      warmup: 0.025
      cooldown: 0.7

cd-pfn:
  diffusion:
    channels: [64, 96, 128]
    patch: 7
    cuts: 6000
    batch_size: 256
    optimisation: {steps: 5000, learning_rate: 0.003, muon: true, average: 0.995}
  sampling: {shards: 20, groups: 40, curves: 250, steps: 12}
  forecaster:
    network: {width: 96, layers: 3, heads: 4, bins: 128}
    batch_size: 256
    shares: {diffusion: 0.4, parametric: 0.2, real: 0.4}
    optimisation: {steps: 6000, learning_rate: 0.003, muon: true, weight_decay: 0.03, cooldown: 0.6}
