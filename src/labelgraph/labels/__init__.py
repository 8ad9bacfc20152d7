"""What is known of some rows: reading y, finding its blanks, and holding labels out."""
