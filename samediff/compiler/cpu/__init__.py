"""The `cpu` backend: schedules the loop IR for cores and vectors, and compiles it through LLVM."""
