"""Learning which features shape the graph: objectives, their gradient, and the learners."""
