# A rig's description: --rig rig.yaml. Keys that it leaves out keep their values from `rig` in default-rig.yaml.
# This one is simulated. For a real one, `dyg2t-robot doctor --write rig.yaml --address ADDRESS` fills in:
#   arm: {kind: xarm, address: ADDRESS}
#   cameras: {left: "SERIAL", right: "SERIAL"}
# Add the measured `payload_kg` and `board_kg` to `arm` before you calibrate.

arm: {kind: sim}
workspace: {low: [-0.28, -0.20, 0.0], high: [0.28, 0.20, 0.15]}
keep_out:
  - {low: [0.36, 0.20, 0.0], high: [0.44, 0.34, 0.40]}  # a camera's post
max_speed_m_s: 0.15
