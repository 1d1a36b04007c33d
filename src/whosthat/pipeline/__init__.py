"""The DVC project around the stages: defining, creating, running and repairing it."""
