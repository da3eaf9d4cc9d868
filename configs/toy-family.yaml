# The toys that the bundled model learns from: --object toy --config toy-family. See `make toy-model`.
# The dog and the whale are left out, to test on.

sim:
  toy:
    shape: [bear, fish, duck]
    length_m: [0.17, 0.24]
    stiffness_pa: [1.0e+3, 1.0e+4]
    head_stiffness_ratio: [0.4, 5.0]
    friction: [0.45, 0.75]

record:
  images: false
  frame_spacing_m: 0.02

train:
  steps: 6000
