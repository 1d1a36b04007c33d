"""Typed parameters, split so that a change to one module reruns only the stages that use it."""
