# The rope preset: --object rope.

object: rope

sim:
  # Each is a value, or [low, high] to draw a new rope for every episode.
  rope:
    length_m: 0.45
    thickness_m: 0.016
    stiffness_pa: 1.0e+5    # Young's modulus in bending
    friction: 0.6
  plain_rope: false         # one colour, in place of a braid
  rope_rgb: null            # that colour as [red, green, blue], 0 to 255; implies plain_rope

track:
  body: chain
  node_spacing_m: 0.01

model:
  key_spacing_m: 0.028
  # On a rope, the paper's spatial and temporal modules cost time and gain nothing.
  patches: none
  pos_diff: false
  temporal: none

plan:
  tolerance_m: 0.005        # Chamfer distance that counts as reached
  # More samples find no better pushes.
  proposals: 200
  modes: 4
  # A rope's places are sure, and heeding them saves pushes.
  correspondence_weight: 6.0
  caution: 1.0
