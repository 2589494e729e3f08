"""One file per method. `driver` runs them, and `choice` picks among them."""
