"""The app model, and the loaders that build it from each format."""
