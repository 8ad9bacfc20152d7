"""How far to trust a result: its accuracy, its rows, and the labels that it rests on."""
