"""Who may do what: sites, their members, and the apps installed in them."""
