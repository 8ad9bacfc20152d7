"""How a fit scales with the cores: measured on two, and simulated on more."""
