"""Maps: the engine, not the model, loops over the lines of a file."""
