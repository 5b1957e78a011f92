"""Grades an agent's work. `kinds` has the kinds of check, and `case` what each of them is given."""
