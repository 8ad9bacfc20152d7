"""What to tell the user beside the predictions, and which rows to label."""
