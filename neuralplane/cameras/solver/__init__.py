"""One robust least-squares problem over cameras, lenses, planes and points. Each kind of evidence is a term."""
