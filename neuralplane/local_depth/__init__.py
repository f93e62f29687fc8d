"""Stage 4: dense matches for each view, and a depth for the bare pixels between them."""
