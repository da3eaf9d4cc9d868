"""Action-conditioned video: predicted Gaussians, their pictures and their scores."""
