#pragma once

#include <llvm/IR/Module.h>

namespace heddle::jit {

// Rewrites what LLVM's back end for Arm would translate inexactly. It must come after LLVM's own
// passes, which would undo it.
void keep_exact_on_arm(llvm::Module& module);

}  // namespace heddle::jit
