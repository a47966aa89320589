"""The distribution from which the service draws each choice, and the draw itself."""
