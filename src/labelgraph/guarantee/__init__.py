"""Labelling every row to a guaranteed accuracy or recall, by asking for few of them."""
