// Empty. clang 19 includes this header in every .cu file, and CUDA 13 no longer has it.
