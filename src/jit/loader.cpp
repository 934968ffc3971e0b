#include "jit/loader.h"

#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>

#include <atomic>
#include <cmath>
#include <cstring>
#include <mutex>

#include "base/os/libc.h"
#include "base/os/names.h"

namespace heddle::jit {
namespace {

namespace orc = llvm::orc;

template <auto kFunction, class Value, class... Arguments>
HEDDLE_ELF_CONVENTION Value relay(Arguments... arguments) {
  return kFunction(arguments...);
}

// LLVM calls the C library as on Linux, whatever the system.
template <auto kFunction, class Value, class... Arguments>
void* in_libc() {
  return os::kIsWindows ? reinterpret_cast<void*>(&relay<kFunction, Value, Arguments...>)
                        : reinterpret_cast<void*>(kFunction);
}

// What LLVM calls where the processor has no instruction.
void* find_in_libc(std::string_view name) {
  using Single = float (*)(float);
  using Double = double (*)(double);
  static const std::pair<std::string_view, void*> kRoutines[] = {
      {"memcpy", in_libc<&std::memcpy, void*, void*, const void*, std::size_t>()},
      {"memmove", in_libc<&std::memmove, void*, void*, const void*, std::size_t>()},
      {"memset", in_libc<&std::memset, void*, void*, int, std::size_t>()},
#define HEDDLE_BOTH(name)                                 \
  {#name, in_libc<Double{::name}, double, double>()}, {   \
    #name "f", in_libc<Single{::name##f}, float, float>() \
  }
      HEDDLE_BOTH(floor),
      HEDDLE_BOTH(ceil),
      HEDDLE_BOTH(trunc),
      HEDDLE_BOTH(roundeven),
#undef HEDDLE_BOTH
  };
  for (const auto& [known, address] : kRoutines)
    if (known == name) return address;
  return nullptr;
}

class Imports final : public orc::DefinitionGenerator {
 public:
  explicit Imports(void* (*find_routine)(std::string_view)) : find_routine_(find_routine) {}

  llvm::Error tryToGenerate(orc::LookupState&, orc::LookupKind, orc::JITDylib& library,
                            orc::JITDylibLookupFlags, const orc::SymbolLookupSet& wanted) override {
    orc::SymbolMap found;
    for (const auto& [name, flags] : wanted) {
      void* address = find_routine_(*name);
      if (address == nullptr) address = find_in_libc(*name);
      if (address != nullptr)
        found[name] = {orc::ExecutorAddr::fromPtr(address), llvm::JITSymbolFlags::Exported};
    }
    return found.empty() ? llvm::Error::success()
                         : library.define(orc::absoluteSymbols(std::move(found)));
  }

 private:
  void* (*find_routine_)(std::string_view);
};

struct Linker {
  Linker()
      : session(llvm::cantFail(orc::SelfExecutorProcessControl::Create(
            nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))),
        layer(session) {
    session.setErrorReporter(
        [this](llvm::Error error) { reported = llvm::toString(std::move(error)); });
  }

  std::mutex mutex;
  orc::ExecutionSession session;
  orc::ObjectLinkingLayer layer;
  std::string reported;
  std::uint64_t libraries = 0;
};

// Never destroyed: kernels may run from exit handlers.
Linker& linker() {
  static auto* const instance = new Linker;
  return *instance;
}

class LoadedCode final : public Code {
 public:
  explicit LoadedCode(orc::JITDylib& library) : library_(library) {}
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;
  ~LoadedCode() override {
    const std::scoped_lock lock(linker().mutex);
    llvm::consumeError(linker().session.removeJITDylib(library_));
    linker().session.getSymbolStringPool()->clearDeadEntries();
  }

 private:
  orc::JITDylib& library_;
};

}  // namespace

Result<std::unique_ptr<Code>> load_object(std::string_view object,
                                          void* (*find_routine)(std::string_view)) {
  Linker& link = linker();
  std::unique_ptr<Code> code;  // outlives the lock, which its destructor takes
  const std::scoped_lock lock(link.mutex);
  link.reported.clear();
  const auto failure = [&](llvm::Error error) {
    const std::string text = llvm::toString(std::move(error));
    return fail(Errc::unknown, "cannot load compiled code: {}",
                link.reported.empty() ? text : link.reported);
  };
  orc::JITDylib& library = link.session.createBareJITDylib(std::to_string(link.libraries++));
  code = std::make_unique<LoadedCode>(library);
  library.addGenerator(std::make_unique<Imports>(find_routine));
  if (llvm::Error error = link.layer.add(library, llvm::MemoryBuffer::getMemBufferCopy(object)))
    return failure(std::move(error));
  auto entry = link.session.lookup({&library}, abi::kEntrySymbol);
  if (!entry) return failure(entry.takeError());
  code->entry = entry->getAddress().toPtr<abi::Entry*>();
  return code;
}

}  // namespace heddle::jit
