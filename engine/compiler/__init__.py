"""The passes that every backend shares."""
