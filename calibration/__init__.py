"""What is known about a rig's geometry."""
