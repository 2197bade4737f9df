"""Maps from rows to the cells that a mixture models. A model is a list of them, and a mixture."""
