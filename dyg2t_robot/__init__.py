"""Learn how an object moves, then put it into a target shape. Each command is a module and a function."""
