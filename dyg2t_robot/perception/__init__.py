"""From depth images to masks, a fused cloud and the guard's picture of the scene."""
