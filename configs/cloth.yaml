# The cloth preset: --object cloth.

object: cloth

rig:
  tool: {kind: gripper, radius_m: 0.012}

sim:
  # Each is a value, or [low, high] to draw a new cloth for every episode.
  cloth:
    side_m: 0.30
    stiffness_pa: 3.0e+4    # in bending and shear; 3.0e+3 is limp
    friction: 0.6

record:
  frame_spacing_m: 0.02
  moves_per_episode: 6

grasp:
  depth_m: 0.0035           # takes the top layer alone

masks:
  voxel_m: 0.004

track:
  body: sheet
  node_spacing_m: 0.021
  mesh: {bend_weight: 0.03, rounds: 6}

model:
  key_spacing_m: 0.05
  link_spacings: 10.0       # a flat sheet is straight throughout
  senses_grasp: true
  step_m: 0.07

train:
  spacing_spread: 0.1
  # Cloth crumples by chance, which the network would otherwise learn by heart.
  rollout_steps: 2
  samplings: 10
  weight_decay: 0.15
  size_spread: 0.1
  jitter_m: 0.0015

plan:
  tolerance_m: 0.0065
  pose_tolerance_m: 0.009   # Chamfer distance hardly notices flat cloth that is a centimetre off
  caution: 1.0
  enough_gain: 0.15
  proposals: 150
  modes: 3
  samples_per_mode: 16
