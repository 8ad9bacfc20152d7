"""How each family of candidates is fitted. `select.catalog` says when each is tried."""
