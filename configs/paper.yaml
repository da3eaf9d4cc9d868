# DyG²T as published (§3, B.2, B.3, B.5): --config paper.
# The tool's features stay, because the published model has no input for an action.

model:
  key_points: farthest
  key_counts: [100, 100]
  frame: world
  width: 256
  patch_points: 16
  patches: every_frame
  pos_diff: true
  temporal: attention
  graph: neighbours
  neighbours: 5
  edge_radius_m: 0.08
  edges: binary
  feed_forward: false
  skinning: inverse_distance
  inertia: false
  bounces: false
  uncertainty: false

train:
  steps: 100000
  optimiser: adam
  learning_rate: 0.001
  rollout_steps: 5
  loss: squared
  held_out_share: 0.2
  spacing_spread: 0.0
  mirror: false
  outliers: median_deviation
  smoothing_passes: 10
