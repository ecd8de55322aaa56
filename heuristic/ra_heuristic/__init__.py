"""Fast allocators that prove nothing."""
