"""C, C++ and CUDA: declarations for the index, and bodies lowered on demand."""
