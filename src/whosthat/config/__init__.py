"""Typed parameters. A stage imports the sections that it reads, and reruns when they change."""
