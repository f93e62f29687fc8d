"""From the field's surface to bounded planes."""
