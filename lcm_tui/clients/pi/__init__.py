"""pi and OpenClaw."""
