"""Numeric targets: `GraphRegressor`, its candidates and their blend."""
