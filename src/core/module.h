// Loaded code: a Module belongs to one context; a Library makes one for each context that uses it.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "abi/texture.h"
#include "base/os/shared_file.h"
#include "core/context.h"
#include "core/handle.h"
#include "program/instance.h"
#include "ptx/program.h"

namespace heddle::core {

using ProgramPtr = std::shared_ptr<const ptx::Program>;

// One copy of a program's variables, with their initial values.
class ProgramData {
 public:
  // All copies that are given the same `managed_file` share their managed variables. The first of
  // them opens the file.
  static Result<std::shared_ptr<ProgramData>> make(const ptx::Program& program, Device& device,
                                                   os::SharedFile* managed_file);
  ~ProgramData();

  std::byte* data() const { return data_.get(); }

 private:
  std::shared_ptr<std::byte> data_;
  std::vector<AllocationPtr> managed_;
};

// What a program can set for a kernel. A negative value has not been set.
struct KernelSettings {
  std::atomic<int> max_dynamic_shared_bytes{-1};
  std::atomic<int> shared_carveout{-1};
};

class Function;

class Module final : public Object, public std::enable_shared_from_this<Module> {
 public:
  static constexpr Kind kKind{"module"};

  // The textures that references are bound to, by the variables that hold their handles.
  using Bindings = std::map<std::byte*, std::shared_ptr<const abi::Texture>>;

  static Result<std::shared_ptr<Module>> load(Context& context, ProgramPtr program,
                                              std::shared_ptr<ProgramData> data = nullptr,
                                              Handle library = 0);
  // The context's module that has the device function with this address.
  static Result<std::shared_ptr<Module>> owning(const Context& context, std::uint64_t function);
  // A module that shares this one's variables. `program` has this one's units, and then more.
  Result<std::shared_ptr<Module>> join(ProgramPtr program);
  Module(Context& context, ProgramPtr program, std::shared_ptr<ProgramData> data,
         std::shared_ptr<program::Instance> instance, Handle library);

  Context& context() const { return *context_; }
  const ptx::Program& program() const { return *program_; }
  program::Instance& instance() const { return *instance_; }
  Handle library() const { return library_; }
  std::byte* address(const ptx::Variable& variable) const {
    return data_->data() + variable.offset;
  }

  // `inherited` is what was set through the library, and counts only when the function is first
  // made.
  std::shared_ptr<Function> function(const ptx::Kernel& kernel,
                                     std::shared_ptr<const KernelSettings> inherited = nullptr);
  // The handle of the texture or surface reference, which `make` publishes when first asked for.
  Handle reference(const ptx::Variable& variable, const std::function<Handle()>& make);
  // Takes effect for kernels launched from now on.
  void bind(const ptx::Variable& variable, std::shared_ptr<const abi::Texture> texture);
  std::shared_ptr<const Bindings> bindings() const;

  void retired() override;

 private:
  const std::shared_ptr<Context> context_;
  const ProgramPtr program_;
  const std::shared_ptr<ProgramData> data_;
  const std::shared_ptr<program::Instance> instance_;
  const Handle library_;
  std::shared_ptr<Module> joined_;

  mutable std::mutex mutex_;
  std::vector<AllocationPtr> variables_;
  std::map<const void*, Handle> parts_;  // by kernel or variable
  std::atomic<bool> has_bindings_{false};
  std::shared_ptr<const Bindings> bindings_;
};

class Function final : public Object {
 public:
  static constexpr Kind kKind{"function"};

  Function(std::shared_ptr<Module> owner, const ptx::Kernel& code,
           std::shared_ptr<const KernelSettings> inherited)
      : module(std::move(owner)), kernel(code), inherited_(std::move(inherited)) {}

  // Its own value, or else its library's; negative if neither has been set.
  int setting(std::atomic<int> KernelSettings::* which) const;

  const std::shared_ptr<Module> module;
  const ptx::Kernel& kernel;
  KernelSettings settings;

  // What the launch calls of CUDA 1 to 3 build up, one call at a time.
  struct Staged {
    std::mutex mutex;
    abi::Dim3 block;
    std::uint32_t shared_bytes = 0;
    std::vector<std::byte> parameters;
  } staged;

 private:
  const std::shared_ptr<const KernelSettings> inherited_;
};

class Kernel;

class Library final : public Object, public std::enable_shared_from_this<Library> {
 public:
  static constexpr Kind kKind{"library"};

  explicit Library(ProgramPtr program) : program_(std::move(program)) {}

  const ptx::Program& program() const { return *program_; }
  Result<std::shared_ptr<Module>> module(Context& context);
  std::shared_ptr<Kernel> kernel(const ptx::Kernel& code);
  // The same for every context, and for the host.
  Result<std::byte*> managed_address(const ptx::Variable& variable);

  void retired() override;

 private:
  const ProgramPtr program_;
  std::mutex mutex_;
  std::map<ContextId, Handle> modules_;
  std::map<const ptx::Kernel*, Handle> kernels_;
  os::SharedFile managed_file_;
  std::shared_ptr<ProgramData> first_data_;  // kept only if there are managed variables
  bool first_data_taken_ = false;
};

// A library's kernel, in no context.
class Kernel final : public Object {
 public:
  static constexpr Kind kKind{"kernel"};

  Kernel(std::shared_ptr<Library> owner, const ptx::Kernel& code);

  Result<std::shared_ptr<Function>> function(Context& context);
  const std::shared_ptr<KernelSettings>& settings(const Device& device) const;

  const std::shared_ptr<Library> library;
  const ptx::Kernel& kernel;

 private:
  std::vector<std::shared_ptr<KernelSettings>> settings_;
  std::atomic<Handle> last_function_{0};
};

}  // namespace heddle::core
