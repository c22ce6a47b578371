"""The server's keys, and what is encrypted or signed with them."""
