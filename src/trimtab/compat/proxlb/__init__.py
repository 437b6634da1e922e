"""`trimtab proxlb`: ProxLB's config, tags, command line, logs and JSON, on trimtab's own loop."""
