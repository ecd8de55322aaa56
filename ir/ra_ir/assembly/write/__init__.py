"""From an allocation to the user's file, and from any allocated file back to an allocation."""
