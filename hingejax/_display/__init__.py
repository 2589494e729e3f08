"""How results look: as text, as HTML and as plots. Users' names stay text in each."""
