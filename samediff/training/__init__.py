"""Training: its settings, the step that they describe, the loop around it, and what watches the loop."""
