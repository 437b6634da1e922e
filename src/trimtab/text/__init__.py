"""Turns causes into sentences, and values into JSON. The core returns values, and never imports this."""
