"""Dense matches for each view, and a depth for the bare pixels between them."""
