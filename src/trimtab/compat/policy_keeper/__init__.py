"""MiCADO Policy Keeper's config, command line, routes and Python 2 rules."""
