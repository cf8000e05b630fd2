"""Tables with a row for each bid, as analytics systems hold them."""
