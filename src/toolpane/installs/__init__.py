"""Apps' versions, where they are installed, and each site's switches for them."""
