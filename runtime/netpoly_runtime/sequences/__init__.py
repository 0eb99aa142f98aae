"""Dynamic networks: filtering, smoothing, prediction and decoding over sequences of steps."""
