# Grasp a rope or a toy, in place of pushing it: --config gripper. No model is bundled for this.

rig:
  tool: {kind: gripper, radius_m: 0.012}

grasp:
  lift_m: [0.015, 0.06]
  max_length_m: 0.25

model:
  step_m: 0.05
