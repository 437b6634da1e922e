"""One small forecaster for daily and weekly patterns, for balancing and for scaling. Pure."""
