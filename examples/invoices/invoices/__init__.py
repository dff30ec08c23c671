"""Works out what an order costs."""
