"""An ask after it has opened: answering it, what follows from that, and how it is shown."""
