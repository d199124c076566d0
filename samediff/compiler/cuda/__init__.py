"""The `cuda` backend: schedules the loop IR for blocks of threads, and compiles it through NVRTC."""
