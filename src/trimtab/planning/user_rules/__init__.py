"""From the rules that operators state, in the config or as tags, to a snapshot's rules, pins and holds."""
