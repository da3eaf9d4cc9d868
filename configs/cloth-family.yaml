# The cloths that the bundled model learns from: --object cloth --config cloth-family. See `make cloth-model`.

sim:
  cloth:
    side_m: [0.26, 0.31]
    stiffness_pa: [2.5e+3, 4.0e+4]
    friction: [0.5, 0.7]

record:
  images: false
  moves_per_episode: 5

train:
  steps: 2500
