"""GraphClassifier: its candidates, their calibration and blend, and its advice."""
