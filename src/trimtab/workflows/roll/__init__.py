"""A roll as it is carried out: its stored progress, the operator's command, and the steps between."""
