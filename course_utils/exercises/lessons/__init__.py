"""The course's exercises. The registry finds each one that a module here assigns to a variable."""
