"""Floor prices for first- and second-price ad auctions."""
