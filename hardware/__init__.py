"""Arms and cameras: their protocols, the safety guard, a simulated cell and a scripted mock."""
