# The ropes that the bundled model learns from: --config rope-family. See `make rope-model`.

sim:
  rope:
    length_m: [0.35, 0.70]
    thickness_m: [0.010, 0.035]
    stiffness_pa: [6.0e+4, 1.6e+5]
    friction: [0.45, 0.75]

record:
  images: false

train:
  steps: 9000
  # So long a training would otherwise learn its pushes by heart.
  samplings: 10
  weight_decay: 0.1
  size_spread: 0.08
  jitter_m: 0.0005
