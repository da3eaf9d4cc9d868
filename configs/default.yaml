# Every setting that does not depend on the object. Metres, radians and seconds.
# World z is up, the table is z = 0, and the origin is the centre of the workspace.
# A --config file holds only the keys that it changes. default-rig.yaml has the sections `rig` and `record`.

sim:
  clutter: 0                # how many boxes and cans stand on the table
  parked_tip_m: [0.0, -0.20, 0.25]
  gripper: {miss_share: 0.02, slip_share: 0.02}  # of the grasps that are well aimed
  cameras:
    positions_m: [[0.42, 0.38, 0.58], [-0.42, 0.38, 0.58], [-0.46, -0.32, 0.58], [0.46, -0.32, 0.58]]
    width: 640
    height: 360
    field_of_view_rad: 1.25   # horizontal, of the colour image
    model: d455               # the depth sensor: d455, d435, d415, or ideal for exact depth
    # For these three, null selects the model's own value.
    depth_noise_m: null       # standard deviation at 1 m; grows with distance squared
    hole_share: null          # fraction of the pixels with no depth on a matte surface
    flying_share: null        # fraction of the pixels on a depth edge that lie between its two sides
    exposure_spread: 0.15
    lag_s: 0.04               # a picture is this much older than its time stamp
    calibration_error_m: 0.001  # per camera, at the centre of the workspace

push:
  height_m: 0.003           # of the tip during a stroke
  speed_m_s: 0.05
  min_length_m: 0.03
  max_length_m: 0.15
  start_clearance_m: 0.02   # from the tool's axis to the object
  breadth_m: 0.06           # how far behind the aimed point the object may still reach
  obstacle_clearance_m: 0.015  # from the object to clutter and keep-out boxes

# With `rig: {tool: {kind: gripper}}` a move is a grasp: close, lift, carry, lower and release.
grasp:
  height_m: 0.003           # the lowest that the tip goes
  depth_m: 0.03             # how far it goes below the top of the object
  speed_m_s: 0.1
  lift_m: [0.015, 0.14]     # the least and the greatest height of the carry
  release_m: [0.006, 0.03]  # and of the release
  max_length_m: 0.42        # seen from above

masks:
  use_depth: true           # false: `track` ignores depth, and needs a prompt or your own masks
  expect_clutter: false     # work around other things on the table; a prompt implies it
  by_colour: true           # also take in what is too low for depth, and is not the table's colour
  # These four are floors. Each camera's measured noise raises them.
  min_height_m: 0.0045      # depth takes anything lower for table
  link_margin_m: 0.02       # around the arm's capsules
  tool_margin_m: 0.005
  edge_jump_m: 0.025        # pixels behind a larger step in depth are flying pixels
  voxel_m: 0.003            # of the fused cloud

# Each object's preset adds `body` (chain, sheet or solid) and `node_spacing_m`.
track:
  points: 1000              # dense tracks
  min_confidence: 0.5       # below this the object is lost
  # A chain takes one Gauss-Newton step for each of these. A point this far from the surface counts half.
  match_scales_m: [0.02, 0.02, 0.012, 0.008, 0.005, 0.004, 0.003, 0.003]
  velocity_kept: 0.7
  # Against the depth points of one centimetre of rope, which together weigh 1.
  length_weight: 30.0
  bend_weight: 0.05
  height_weight: 0.3
  # Sheets and solids.
  mesh:
    rounds: 4               # of drawing, matching and solving, at most
    match_scale_m: 0.004
    velocity_kept: 0.7
    sinking_m: 0.003        # how far hidden cloth falls in a frame
    print_weight: 1.0       # of one match of the print
    depth_weight: 0.5       # of one depth point
    stretch_weight: 10.0    # of one edge
    bend_weight: 0.1
    stay_weight: 0.01
    pin_weight: 3.0         # of the held point

# Hub names or local folders. Any zero-shot detector of transformers fits; the segmenter is SAM or SAM 2.
prompt:
  detector: IDEA-Research/grounding-dino-tiny
  segmenter: facebook/sam2.1-hiera-tiny
  max_candidates: 6         # boxes that SAM segments before the object counts as not found
  weak_score_ratio: 0.1     # of min_score: enough for a mask that is distinctly a rope; 1 turns that off
  # By model type: what goes before the prompt, and the score that a mask of a merely plausible shape needs.
  families:
    default: {wording: "a", min_score: 0.3}
    owlvit: {wording: "a photo of a", min_score: 0.1}
    owlv2: {wording: "a photo of a", min_score: 0.1}

# configs/tracking-supplement.yaml and tracking-paper.yaml have the published schedules.
gaussians:
  drive: nodes              # from the control nodes; `free`: each by itself; `none`: registration alone
  spacing_m: 0.0035         # of the first Gaussians
  max_count: 4000
  fit_steps: 60             # on the first frame
  densify_every: 15
  min_opacity: 0.1
  node_steps: 1             # of Gauss-Newton, on each later frame
  follow_steps: 5           # of Adam, in their place, for free Gaussians
  field_steps: 40           # in their place, for a cloth or a toy with no depth
  rate: 1.0                 # scales Adam's rates
  views: all                # in each step; or `one` at random
  freeze_appearance: true   # after the first frame; only free Gaussians can do otherwise
  neighbours: 2             # of a node or a Gaussian, for the last three terms
  pixel_mean: object        # image terms are means over the object's pixels, or the whole `image`
  ssim_share: 0.2           # of the image and mask terms; the rest is L1
  weights: {image: 1.0, mask: 0.5, depth: 20.0, background: 10.0, rigidity: 2.0, rotation: 0.02, isometry: 50.0}

# configs/paper.yaml has the published form of the next two sections.
model:
  key_points: centroid      # of a cluster of tracks; or `farthest`: single tracks
  key_counts: [6, 64]       # `train` changes key_spacing_m if it would give fewer or more key points
  step_by: auto             # `travel` of the tool where the tracks mark moves, else `time`
  step_m: 0.04
  step_s: null              # null: from how fast the object moves
  frame: tool               # origin under the tool, x along its motion; or `world`
  width: 48
  heads: 4
  layers: 3
  patch_points: 8
  patches: first_frame      # encoded once for a move; or `every_frame`, or `none`
  position_aware: true      # a key point attends to the patches near it
  pos_diff: true            # encode the offsets to its neighbours
  temporal: attention       # over three frames; or `concatenate`, `lstm`, `mean`, `max` or `none`
  align_to: middle          # the Motion Align Net's reference; or `oldest`, `newest` or `none`
  transformer: true         # false: plain message passing between neighbours
  graph: all_pairs          # or `neighbours`: the nearest few within edge_radius_m
  neighbours: 4
  edge_radius_m: 0.08
  edges: geometry           # relative position and distance through the object; or `binary`
  feed_forward: true        # a residual MLP after each graph layer
  skinning: local           # or `inverse_distance`, over all key points
  link_spacings: 1.2        # key points within this many spacings are joined straight through the object
  senses_contact: false     # measure gaps to the tool from the surface, not from the key points
  senses_grasp: false       # tell each key point how taut it hangs from the grasp; on if the tracks hold one
  senses_turns: false       # and how the hand's turn would carry it; on if they also have tool_wxyz
  inertia: null             # predict the change in velocity; null: when stepping by time
  bounces: null             # correct a spring-mass guess; null: if there is no tool and the object falls freely
  uncertainty: true         # also predict the size of the error

train:
  steps: 3000               # --minutes replaces this budget
  batch: 32
  optimiser: muon           # on the hidden layers; or `adam` on all
  learning_rate: 0.005
  rollout_steps: 5
  loss: distance            # or `squared`
  held_out_share: 0.1       # of the episodes
  spacing_spread: 0.25      # key_spacing_m varies by this share
  mirror: true              # also learn each move's mirror image
  samplings: 4              # sets of key points on each file
  weight_decay: 0.02        # of Muon
  size_spread: 0.0          # each move is enlarged or shrunk by up to this share
  jitter_m: 0.0             # and each key point is displaced by about this much
  noise_m: 0.0              # on the history alone, so that a rollout learns to mend its own errors
  outliers: neighbours      # drop tracks that leave their neighbours; or `median_deviation`, or `keep`
  smoothing_passes: 0       # of a three-frame mean

plan:
  max_moves: 20
  patience: 4               # stuck after this many moves without progress
  pose_tolerance_m: null    # "reached" also needs the points this near their places, on average
  horizon: 1                # moves in the first search
  max_horizon: 3            # and in the last, while no plan gains enough:
  enough_gain: 0.02         # this share of the misplacement
  caution: 0.5              # weight of the error that the model expects of itself
  proposals: 400            # drawn around the object in the first round
  modes: 6                  # MPPI searches side by side
  samples_per_mode: 24
  noise_m: [0.012, 0.006, 0.003]  # on a stroke's ends; one round each
  temperature_m: 0.0005
  correspondence_weight: 2.0  # beside the Chamfer distance's 1
  turn_weight: 0.0          # of the arc that is left to turn the whole object through

# Learning during a run, once the model errs by more than it expects.
adapt:
  steps: 20                 # after each move; 0 turns it off
  seconds: 10.0             # at most, for those steps
  learning_rate: 0.0015
