"""DyG²T: the network, its training and its predictions."""
