"""Where each value in a function comes from, with its number format and what is known of its size."""
