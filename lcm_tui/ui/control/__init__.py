"""What the keys do. Slow work runs off the screen's thread."""
