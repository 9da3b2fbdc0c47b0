"""Building blocks, and the bars around the panes."""
