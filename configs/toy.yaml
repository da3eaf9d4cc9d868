# The plush toy preset: --object toy.

object: toy

sim:
  # Each number is a value, or [low, high] to draw a new toy for every episode.
  toy:
    shape: bear             # or fish, duck, dog, whale; or a list to draw from
    length_m: 0.20
    stiffness_pa: 3.0e+3    # Young's modulus
    head_stiffness_ratio: 1.0  # other than 1, the toy has two materials
    friction: 0.6

push:
  breadth_m: 0.25

track:
  body: solid
  node_spacing_m: 0.02

model:
  key_spacing_m: 0.04
  link_spacings: 2.0
  senses_contact: true
  patch_points: 24

train:
  batch: 24
  spacing_spread: 0.12

plan:
  tolerance_m: 0.005
  pose_tolerance_m: 0.004
  enough_gain: 0.1
  turn_weight: 3.0          # a push turns a toy less readily than it moves it
  proposals: 250
  modes: 4
