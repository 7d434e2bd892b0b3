"""Editions of the lessons: the learner's copy, Colab, slides and the site."""
