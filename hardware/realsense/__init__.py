"""The driver of RealSense cameras."""
