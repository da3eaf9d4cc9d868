"""3D Gaussians, and their differentiable rendering."""
