"""Stand-ins for the hardware behind the real SDKs, so that the real drivers run without it."""
