"""What a launch found, as read back from the store."""
