"""Tell someone: notices to addresses, and calls of listeners."""
