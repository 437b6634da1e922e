"""What other programs' users bring along: their files, flags, routes and output."""
