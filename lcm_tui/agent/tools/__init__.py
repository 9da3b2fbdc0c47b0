"""The tools that the model may call. `registry` lists them."""
