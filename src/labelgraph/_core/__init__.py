"""What every part needs: labels, validation, limits, threads, progress and storage."""
