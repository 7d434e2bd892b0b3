"""The learner's own copy of the lessons: copying it, opening it, and reading its progress."""
