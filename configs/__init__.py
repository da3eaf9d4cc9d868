"""Default settings and presets, installed as `dyg2t_robot.configs`."""
