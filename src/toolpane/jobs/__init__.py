"""Work in the background: one scheduler, and one way to wait for a change. The lease is in `store.jobs`."""
