// Code that stands in for a function whose signature is not known. It reports the call and goes on
// to the function with every register and the stack as they came, so the result comes straight
// back. This and thunk.cpp need no library.
#pragma once

namespace heddle::trace {

struct Thunk {
  void (*report)(const Thunk& thunk);
  void* target;
};

inline constexpr unsigned kThunkBytes = 32;

// Fills kThunkBytes with code for the thunk, which must stay where it is. The code may be moved.
// One kind serves callers of both conventions of x86-64, one all those of 32-bit x86, and one
// those of 64-bit Arm. False on other processors.
bool write_thunk(unsigned char* code, const Thunk* thunk);

}  // namespace heddle::trace
