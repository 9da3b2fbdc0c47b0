"""Large files: an id and an outline in the prompt, the content in the store."""
