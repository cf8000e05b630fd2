"""What floors earn once bidders have settled, from the cells that are held out."""
