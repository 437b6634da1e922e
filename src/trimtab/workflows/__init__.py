"""Apply, drain and roll, from the plan to the report. They show and confirm through a `Frontend`."""
