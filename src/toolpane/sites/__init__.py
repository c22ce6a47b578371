"""Sites, with their members, products and settings."""
