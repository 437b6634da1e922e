"""What each constraint means: one file for each kind.

A kind of rule is a `Constraint`, listed in kinds.py. Its only other form is in search/rule_table.py.
Nothing here loads numpy.
"""
