"""What becomes of each allocation: follow one block along every path, through calls, objects and fields."""
