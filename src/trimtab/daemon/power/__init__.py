"""Power saving in the daemon: `watch` wakes hosts, and `saving` empties and switches them off."""
