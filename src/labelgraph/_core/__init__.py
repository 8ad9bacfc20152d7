"""What every part needs: errors, validation, ids, limits, threads, progress and safe writing."""
