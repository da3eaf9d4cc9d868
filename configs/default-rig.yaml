# The defaults of the rig and of recording. A --rig file holds the keys under `rig` that it changes.

rig:
  arm:
    kind: sim               # or xarm
    address: null           # the IPv4 address on the control box's label
    # By tool.kind, with all else on the flange. null keeps the controller's payload, and rules out hand-guiding.
    payload_kg: {pusher: null, gripper: 0.82}
    board_kg: null          # the calibration board with its clamp; hand-guiding needs it
    payload_centre_m: 0.048   # from the flange, along the tool
    collision_sensitivity: 3  # 1 to 5, the most sensitive. A higher value in the controller stays.
    step_m: 0.10            # the longest motion that the controller is given at once
    reply_s: 1.0            # the deadline of a call
    # `xarm` or `g2`, how far the fingers open, and the cylinder that encloses the body above them.
    gripper: {model: xarm, opening_m: 0.05, body_radius_m: 0.075, body_above_tip_m: 0.05}
  cameras: {}               # name: serial number, or name: a .db3 file that the RealSense SDK recorded
  realsense:
    colour_size: [1280, 720]
    depth_size: [848, 480]
    fps: 15
    warm_up_frames: 30
    exposure: null          # in the SDK's unit: 100 µs, or 1 µs on a D405. null: as bright as the warm-up's last frame
    mains_hz: 50            # or 60: that exposure becomes a multiple of the lamps' flicker period. null: it does not
    white_balance_k: 4600
    emitter: true           # the infrared projector, at its default power
    preset: default         # of the depth: or high_accuracy, high_density, medium_density. null: as it is found
    start_s: 5.0            # the deadline of the first frame
  # The ChArUco board. It fits on A4 and Letter.
  board: {columns: 6, rows: 4, square_m: 0.044, marker_m: 0.033, dictionary: DICT_4X4_50, thickness_m: 0.003}
  calibration: calibrations # the folder that `calibrate` fills, beside the --rig file
  foreign_speed_share: 0.5  # of every speed, when planning with a model from another rig
  # The simulated arm. `calibrate` measures a real one.
  mount: {position_m: [0.0, -0.40, 0.0], yaw_rad: 1.5708, tilt_rad: [0.0, 0.0], joints: 6}
  tool: {kind: pusher, radius_m: 0.01, length_m: 0.17}
  # Where the object must stay.
  workspace: {low: [-0.30, -0.225, 0.0], high: [0.30, 0.225, 0.15]}
  # Where the tool tip may go. Wider than the workspace, to get behind an object at its edge.
  fence: {low: [-0.38, -0.30, 0.002], high: [0.38, 0.30, 0.35]}
  # Boxes like the two above, which the tool and the links stay out of.
  keep_out: []
  clearance_m: 0.003        # between the tool and anything it should not touch
  travel_height_m: 0.10     # the tip's height between strokes
  max_speed_m_s: 0.25
  travel_speed_m_s: 0.15
  max_scene_age_s: 2.0      # the guard refuses an older picture of the table

record:
  frame_spacing_m: 0.015    # tool travel between frames
  settle_s: 0.3             # wait before a frame at rest
  moves_per_episode: 10
  images: true              # false: keep only the tracks, made while collecting and with no Gaussians
  film: true                # keep every frame of RealSense cameras while the tool is down, too
