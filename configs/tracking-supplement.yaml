# GS-Dynamics' tracking of a rope on a table: --config tracking-supplement.
# Rigidity, isometry and the neighbours are from its supplement (§1.1), the other weights from its released
# code, and the numbers of steps from Dynamic 3D Gaussians. For cloth it gives 400, 2000 and 10 neighbours.

gaussians:
  drive: free
  spacing_m: 0.003
  max_count: 10000
  fit_steps: 10000
  densify_every: 100
  min_opacity: 0.005
  follow_steps: 2000
  rate: 0.25
  views: one
  neighbours: 20
  pixel_mean: image
  weights: {image: 50.0, mask: 200.0, depth: 0.0, background: 200.0, rigidity: 200.0, rotation: 4.0, isometry: 1000.0}
