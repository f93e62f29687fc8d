"""Stage 7: from the field's labelled points to bounded planes, and the files that hold them."""
