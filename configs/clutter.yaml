# A simulated table with other things on it: --config clutter.

sim:
  clutter: 3

masks:
  expect_clutter: true
