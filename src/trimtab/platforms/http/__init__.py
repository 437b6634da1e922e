"""Every request that trimtab sends goes through here."""
