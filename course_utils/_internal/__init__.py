"""Helpers that the public modules share. Nothing here is part of the documented interface."""
