# A project that knows nothing of Heddle. docs/ci.md runs its test.
cmake_minimum_required(VERSION 3.25)
project(Dot LANGUAGES CUDA)
enable_testing()

add_executable(dot ../dot.cu)
add_test(NAME dot COMMAND dot)
