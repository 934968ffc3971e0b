#include "jit/target.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>
#include <set>
#include <vector>

#include "base/architecture.h"
#include "base/os/arm_features.h"
#include "base/os/names.h"

namespace heddle::jit {

namespace {

// Not by the processor's name, from which LLVM infers extensions that the system may have switched
// off, such as SVE.
std::string arm_feature_list() {
  const os::ArmFeatures features = os::arm_features();
  return fmt::format("{}lse,{}lse2", features.atomics ? '+' : '-',
                     features.atomic_pairs ? '+' : '-');
}

Result<Target> make_target(Isa isa, const std::string& cpu, const llvm::StringMap<bool>& host) {
  const auto has = [&](std::initializer_list<const char*> names) {
    return std::ranges::all_of(names, [&](const char* name) { return host.lookup(name); });
  };
  // Windows gets the code that Linux does, in ELF objects; see fit_to_windows().
  Target target{.triple = os::kIsWindows ? "x86_64-pc-linux-gnu" : llvm::sys::getProcessTriple(),
                .cpu = cpu};
  target.avx2 = has({"avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"});
  target.avx512 = target.avx2 && has({"avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512cd"});
  if ((isa == Isa::avx512 && !target.avx512) || (isa == Isa::avx2 && !target.avx2))
    return fail(Errc::not_supported, "this processor lacks what --isa names; use --isa host");

  target.avx512 &= isa <= Isa::avx512;
  target.avx2 &= isa <= Isa::avx2;
  if (kIsArm) {
    target.cpu = "generic";
    if (isa != Isa::baseline) target.features = arm_feature_list();
  } else if (!target.avx2) {
    target.cpu = has({"sse4.2", "popcnt", "cx16"}) ? "x86-64-v2" : "x86-64";
    target.fma = target.half = false;
  } else if (isa == Isa::avx2) {
    target.cpu = "x86-64-v3";
  } else {
    std::set<std::string> sorted;  // the text is part of the cache's key
    for (const auto& feature : host)
      sorted.insert((feature.second ? "+" : "-") + feature.first().str());
    for (const std::string& feature : sorted)
      target.features += (target.features.empty() ? "" : ",") + feature;
  }
  // LLVM's own tables forbid gathers on many processors where they beat our alternative.
  if (target.avx2) target.features += target.features.empty() ? "+fast-gather" : ",+fast-gather";
  target.vector_bytes = target.avx512 ? 64 : (target.avx2 ? 32 : 16);
  return target;
}

}  // namespace

Result<const Target*> choose_target(Isa isa) {
  // Asked once: in a virtual machine, each question to the processor takes tens of microseconds.
  static const auto* const targets = [] {
    const std::string cpu = llvm::sys::getHostCPUName().str();
    const llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
    auto* all = new std::vector<Result<Target>>;
    for (const Isa each : {Isa::host, Isa::avx512, Isa::avx2, Isa::baseline})
      all->push_back(make_target(each, cpu, host));
    return all;
  }();
  const Result<Target>& target = (*targets)[static_cast<std::size_t>(isa)];
  if (!target) return target.error();
  return &*target;
}

}  // namespace heddle::jit
