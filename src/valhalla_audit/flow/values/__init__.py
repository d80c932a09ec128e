"""Where each value in a function comes from, with its number format and what is known of its size.

For the constants that one expression may hold, across functions, see `checks.possible_values`.
"""
