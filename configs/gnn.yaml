# GS-Dynamics' model, which `train --kind gnn` starts from. The benchmark `tuning` chose the width and the rollouts.
# As published it has width 512, steps of 1 cm, Adam at 0.001 and a squared loss.

model:
  frame: world              # `tool` adds our tool-frame features
  width: 96
  layers: 3                 # rounds of propagation
  neighbours: 5
  edge_radius_m: 0.08
  uncertainty: false

train:
  rollout_steps: 2
