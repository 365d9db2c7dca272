# A short, gentle run from trained weights (--init) on a team's own curves.
# Half the tasks stay parametric, so that a few tasks do not push out everything else.
base: default

da-pfn: &gentle
  diffusion:
    cuts: 500
    optimisation: {steps: 1500, learning_rate: 0.003, muon: true, average: 0.99}
  sampling: {shards: 8}
  forecaster:
    shares: {diffusion: 0.25, parametric: 0.5, real: 0.25}
    optimisation: {steps: 600, learning_rate: 0.0003, warmup: 0.1, checkpoint_every: 100}

cd-pfn: *gentle
