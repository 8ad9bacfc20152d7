"""The tables and figures of the two papers, beside the printed ones."""
