"""One reader to a file. Each has `find(path)`, which recognises its format, and `describe(found)`."""
