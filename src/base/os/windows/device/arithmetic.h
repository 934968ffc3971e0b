#pragma once

namespace heddle::os {

// a * b + c with one rounding, in the current mode, on a processor that has no instruction for it.
double fuse_in_software(double a, double b, double c);
float fuse_in_software(float a, float b, float c);

}  // namespace heddle::os
