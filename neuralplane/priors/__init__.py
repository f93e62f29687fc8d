"""What one image alone says: its normals and relative depth, SAM's masks, and which way is up."""
