"""One file for each command: its flags, its work and its output. `cli/program.py` lists them."""
