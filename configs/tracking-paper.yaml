# DyG²T's tracking of dropped objects (B.1.2 to B.1.4), which uses no depth: --config tracking-paper.

masks:
  use_depth: false

gaussians:
  drive: free
  spacing_m: 0.002
  max_count: 100000
  fit_steps: 10000
  densify_every: 100
  min_opacity: 0.005
  follow_steps: 2000
  rate: 0.25
  views: one
  neighbours: 20
  pixel_mean: image
  weights: {image: 1.0, mask: 1.0, depth: 0.0, background: 0.0, rigidity: 4.0, rotation: 0.08, isometry: 20.0}
