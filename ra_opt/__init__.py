"""An optimal register allocator, and a yardstick for other allocators."""
