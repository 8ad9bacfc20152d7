"""Files in and out: tables, saved models, and AnnData objects."""
