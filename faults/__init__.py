"""The fault run: real servers under real traffic, while they and their database are made to fail."""
