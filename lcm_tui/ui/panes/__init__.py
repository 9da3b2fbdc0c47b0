"""The panes of the session screen. Each draws a Scene."""
