"""labelgraph beside other packages."""
