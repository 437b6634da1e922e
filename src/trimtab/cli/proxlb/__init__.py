"""`trimtab proxlb`: ProxLB's command line, logs and JSON, on trimtab's own loop."""
