"""Apply, drain and roll from start to end, journalled and free of the terminal."""
