// Modules, libraries and linking.
#include "core/module.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>

#include "abi/join.h"
#include "base/os/file.h"
#include "base/os/large_stack.h"
#include "local/common.h"
#include "ptx/image.h"

namespace heddle::local {
namespace {

using Units = std::vector<ptx::Unit>;
using VariableKind = ptx::Variable::Kind;

constexpr std::size_t kMaxFileBytes = std::size_t{4} << 30;

// The options through which a caller hears back. The others tune a GPU's compiler, and have no
// bearing on results.
class Report {
 public:
  static Result<Report> read(unsigned count, const CUjit_option* options, void** values) {
    Report report;
    if (count != 0 && values == nullptr)
      return Error{Errc::invalid_value, "there are options but no values"};
    for (unsigned i = 0; i < count; ++i) HEDDLE_CHECK(report.note(options[i], values[i]));
    return report;
  }

  // Runs one step, and leaves its time and any error where the caller asked for them.
  template <class Step>
  auto around(Step step) {
    const auto start = std::chrono::steady_clock::now();
    auto result = os::on_large_stack(step);
    milliseconds_ +=
        std::chrono::duration<float, std::milli>(std::chrono::steady_clock::now() - start).count();
    if (time_ != nullptr) std::memcpy(static_cast<void*>(time_), &milliseconds_, sizeof(float));
    info_.write("");
    errors_.write(result ? std::string_view() : result.error().message);
    return result;
  }

 private:
  struct Log {
    char* buffer = nullptr;
    std::size_t capacity = 0;
    void** size = nullptr;

    void set_size(void*& value) {
      capacity = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(value));
      size = &value;
    }
    void write(std::string_view text) const {
      put(size, reinterpret_cast<void*>(copy_text(buffer, capacity, text)));
    }
  };

  Status note(CUjit_option option, void*& value) {
    switch (option) {
      case CU_JIT_WALL_TIME: time_ = &value; return {};
      case CU_JIT_INFO_LOG_BUFFER: info_.buffer = static_cast<char*>(value); return {};
      case CU_JIT_ERROR_LOG_BUFFER: errors_.buffer = static_cast<char*>(value); return {};
      case CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES: info_.set_size(value); return {};
      case CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES: errors_.set_size(value); return {};
      case CU_JIT_GLOBAL_SYMBOL_COUNT:
        if (value == nullptr) return {};
        return Error{Errc::not_supported,
                     "symbols cannot be bound to host addresses; pass the addresses as arguments"};
      default:
        if (option < 0 || option >= CU_JIT_NUM_OPTIONS) return bad_value("compiler option", option);
        return {};
    }
  }

  Log info_, errors_;
  void** time_ = nullptr;
  float milliseconds_ = 0;
};

class Linker final : public core::Object {
 public:
  static constexpr core::Kind kKind{"link state"};
  explicit Linker(const Report& wanted) : report(wanted) {}

  std::mutex mutex;
  Report report;
  Units units;
  std::vector<std::unique_ptr<std::string>> images;  // each stays valid as long as the linker
};

unsigned arch() { return (*device_of(0))->identity().arch; }

Result<Units> read_named(std::string_view image, const char* name) {
  Result<Units> units = ptx::read_image(image, arch());
  if (name == nullptr) return units;
  if (!units) return fail(units.error().code, "{}: {}", name, units.error().message);
  for (ptx::Unit& unit : *units)
    if (unit.name.empty()) unit.name = name;
  return units;
}

Result<Units> read_path(const char* path) {
  HEDDLE_TRY(const std::string image, os::read_file(path, kMaxFileBytes));
  return read_named(image, path);
}

// One of `image` and `path` is null.
Result<core::ProgramPtr> parse(const void* image, const char* path, Report report) {
  if (image == nullptr && path == nullptr) return Error{Errc::invalid_value, "the image is null"};
  return report.around([&]() -> Result<core::ProgramPtr> {
    HEDDLE_TRY(Units units, path != nullptr ? read_path(path) : ptx::read_image_at(image, arch()));
    return ptx::Program::link(std::move(units));
  });
}

Status join_module(CUmodule* handle, const char* text, Report report) {
  const std::uint64_t function = std::strtoull(text + abi::kJoinMark.size(), nullptr, 16);
  HEDDLE_TRY(const auto owner, core::Module::owning(current(), function));
  Units units(owner->program().units().begin(), owner->program().units().end());
  units.push_back({"", text});
  HEDDLE_TRY(auto program, report.around([&] { return ptx::Program::link(std::move(units)); }));
  HEDDLE_TRY(const auto module, owner->join(std::move(program)));
  *handle = handle_of(*module);
  return {};
}

Status load_module(CUmodule* handle, const void* image, const char* path, const Report& report) {
  const auto* const text = static_cast<const char*>(image);
  if (text != nullptr && std::strncmp(text, abi::kJoinMark.data(), abi::kJoinMark.size()) == 0)
    return join_module(handle, text, report);
  HEDDLE_TRY(auto program, parse(image, path, report));
  HEDDLE_TRY(const auto module, core::Module::load(current(), std::move(program)));
  *handle = handle_of(*module);
  return {};
}

template <class Call>
Status load_library(const Call& call, const void* image, const char* path) {
  for (unsigned i = 0; i < call.num_library_options; ++i)
    if (call.library_options[i] < 0 || call.library_options[i] >= CU_LIBRARY_NUM_OPTIONS)
      return bad_value("library option", call.library_options[i]);
  HEDDLE_TRY(const Report report, Report::read(call.num_options, call.options, call.option_values));
  HEDDLE_TRY(auto program, parse(image, path, report));
  *call.library = handle_of(*core::create<core::Library>(core::kNoContext, std::move(program)));
  return {};
}

template <class Call, class Read>
Status add_input(const Call& call, Read read) {
  HEDDLE_TRY(const auto linker, object<Linker>(call.state));
  if (call.type == CU_JIT_INPUT_NVVM)
    return Error{Errc::not_supported, "NVVM IR cannot be linked; compile it to PTX, without -dlto"};
  if (call.type < 0 || call.type >= CU_JIT_NUM_INPUT_TYPES)
    return bad_value("type of input", call.type);
  HEDDLE_TRY(Report own, Report::read(call.num_options, call.options, call.option_values));
  const std::scoped_lock lock(linker->mutex);
  HEDDLE_TRY(Units units, linker->report.around([&] { return own.around(read); }));
  std::ranges::move(units, std::back_inserter(linker->units));
  return {};
}

// Programs look names up to see whether they exist, so a miss prints nothing.
Error not_found() { return {Errc::not_found, {}}; }

template <class Call>
Status give_variable(const Call& call, const ptx::Variable& variable, std::byte* address) {
  if (call.dptr == nullptr && call.bytes == nullptr)
    return Error{Errc::invalid_value, "neither the address nor the size was asked for"};
  put(call.dptr, address_of(address));
  put(call.bytes, variable.bytes);
  return {};
}

Result<const ptx::Variable*> data_variable(const ptx::Program& program, const char* name) {
  const ptx::Variable* variable = program.find_variable(name);
  if (variable == nullptr || variable->kind == VariableKind::texture ||
      variable->kind == VariableKind::surface)
    return not_found();
  return variable;
}

// A library's function takes on what is set through its kernel, however it was reached.
Result<std::shared_ptr<core::Function>> function_in(core::Module& module, const ptx::Kernel& code) {
  if (const auto library = core::lookup<core::Library>(module.library()))
    return library->kernel(code)->function(module.context());
  return module.function(code);
}

}  // namespace

Status serve(const api::ModuleLoad& call) {
  return load_module(call.module, nullptr, call.path, {});
}

Status serve(const api::ModuleLoadDataEx& call) {
  HEDDLE_TRY(const Report report, Report::read(call.num_options, call.options, call.option_values));
  return load_module(call.module, call.image, nullptr, report);
}

Status serve(const api::ModuleUnload& call) {
  HEDDLE_TRY(const auto module, object<core::Module>(call.module));
  if (module->library() != 0)
    return Error{Errc::not_permitted, "the module belongs to a library; use cuLibraryUnload"};
  return core::destroy<core::Module>(module->handle());
}

Status serve(const api::ModuleGetLoadingMode& call) {
  *call.mode = CU_MODULE_LAZY_LOADING;
  return {};
}

Status serve(const api::ModuleGetFunction& call) {
  HEDDLE_TRY(const auto module, object<core::Module>(call.module));
  const ptx::Kernel* code = module->program().find_kernel(call.name);
  if (code == nullptr) return not_found();
  HEDDLE_CHECK(code->syntax);
  HEDDLE_TRY(const auto function, function_in(*module, *code));
  *call.function = handle_of(*function);
  return {};
}

Status serve(const api::ModuleGetFunctionCount& call) {
  HEDDLE_TRY(const auto module, object<core::Module>(call.module));
  *call.count = static_cast<unsigned>(module->program().kernel_count());
  return {};
}

Status serve(const api::ModuleEnumerateFunctions& call) {
  HEDDLE_TRY(const auto module, object<core::Module>(call.module));
  const auto kernels = module->program().kernels();
  for (std::size_t i = 0; i < std::min<std::size_t>(call.count, kernels.size()); ++i) {
    HEDDLE_CHECK(kernels[i].syntax);
    HEDDLE_TRY(const auto function, function_in(*module, kernels[i]));
    call.functions[i] = handle_of(*function);
  }
  return {};
}

Status serve(const api::ModuleGetGlobal_v2& call) {
  HEDDLE_TRY(const auto module, object<core::Module>(call.module));
  HEDDLE_TRY(const ptx::Variable* variable, data_variable(module->program(), call.name));
  return give_variable(call, *variable, module->address(*variable));
}

Status serve(const api::LibraryLoadData& call) { return load_library(call, call.image, nullptr); }

Status serve(const api::LibraryLoadFromFile& call) {
  return load_library(call, nullptr, call.path);
}

Status serve(const api::LibraryUnload& call) {
  return core::destroy<core::Library>(raw(call.library));
}

Status serve(const api::LibraryGetKernel& call) {
  HEDDLE_TRY(const auto library, object<core::Library>(call.library));
  const ptx::Kernel* code = library->program().find_kernel(call.name);
  if (code == nullptr) return not_found();
  HEDDLE_CHECK(code->syntax);
  *call.kernel = handle_of(*library->kernel(*code));
  return {};
}

Status serve(const api::LibraryGetKernelCount& call) {
  HEDDLE_TRY(const auto library, object<core::Library>(call.library));
  *call.count = static_cast<unsigned>(library->program().kernel_count());
  return {};
}

Status serve(const api::LibraryEnumerateKernels& call) {
  HEDDLE_TRY(const auto library, object<core::Library>(call.library));
  const auto kernels = library->program().kernels();
  for (std::size_t i = 0; i < std::min<std::size_t>(call.count, kernels.size()); ++i) {
    HEDDLE_CHECK(kernels[i].syntax);
    call.kernels[i] = handle_of(*library->kernel(kernels[i]));
  }
  return {};
}

Status serve(const api::LibraryGetModule& call) {
  HEDDLE_TRY(const auto library, object<core::Library>(call.library));
  HEDDLE_TRY(const auto module, library->module(current()));
  *call.module = handle_of(*module);
  return {};
}

Status serve(const api::LibraryGetGlobal& call) {
  HEDDLE_TRY(const auto library, object<core::Library>(call.library));
  HEDDLE_TRY(const ptx::Variable* variable, data_variable(library->program(), call.name));
  HEDDLE_TRY(const auto module, library->module(current()));
  return give_variable(call, *variable, module->address(*variable));
}

Status serve(const api::LibraryGetManaged& call) {
  HEDDLE_TRY(const auto library, object<core::Library>(call.library));
  HEDDLE_TRY(const ptx::Variable* variable, data_variable(library->program(), call.name));
  if (variable->kind != VariableKind::managed) return not_found();
  HEDDLE_TRY(std::byte* const address, library->managed_address(*variable));
  return give_variable(call, *variable, address);
}

Status serve(const api::LinkCreate_v2& call) {
  HEDDLE_TRY(const Report report, Report::read(call.num_options, call.options, call.option_values));
  *call.state = handle_of(*core::create<Linker>(core::kNoContext, report));
  return {};
}

Status serve(const api::LinkAddData_v2& call) {
  if (call.size == 0) return Error{Errc::invalid_value, "the input is empty"};
  return add_input(call, [&] {
    return read_named({static_cast<const char*>(call.data), call.size}, call.name);
  });
}

Status serve(const api::LinkAddFile_v2& call) {
  return add_input(call, [&] { return read_path(call.path); });
}

Status serve(const api::LinkComplete& call) {
  HEDDLE_TRY(const auto linker, object<Linker>(call.state));
  const std::scoped_lock lock(linker->mutex);
  HEDDLE_CHECK(linker->report.around([&] { return ptx::Program::link(linker->units); }));
  std::string& image =
      *linker->images.emplace_back(std::make_unique<std::string>(ptx::pack_units(linker->units)));
  *call.cubin = image.data();
  put(call.size, image.size());
  return {};
}

Status serve(const api::LinkDestroy& call) { return core::destroy<Linker>(raw(call.state)); }

}  // namespace heddle::local
