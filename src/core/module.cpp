#include "core/module.h"

#include <algorithm>
#include <cstring>

#include "base/os/names.h"
#include "ptx/address_tag.h"

namespace heddle::core {
namespace {

using VariableKind = ptx::Variable::Kind;

// From this size, pages of its own are cheaper than clearing a block of the heap.
constexpr std::size_t kOwnPagesFrom = std::size_t{256} << 10;

// The managed variables come last, on pages of their own.
std::optional<std::size_t> managed_start(const ptx::Program& program) {
  std::optional<std::size_t> start;
  for (const ptx::Variable& variable : program.variables())
    if (variable.kind == VariableKind::managed)
      start = std::min(start.value_or(variable.offset), variable.offset);
  return start;
}

Result<std::shared_ptr<std::byte>> zeroed(Device& device, std::size_t bytes, std::size_t alignment,
                                          bool own_pages) {
  if (!own_pages) {
    HEDDLE_TRY(auto block, device.allocate(bytes, alignment));
    std::memset(block.get(), 0, bytes);
    return block;
  }
  HEDDLE_TRY(auto counted, device.charge(bytes));
  HEDDLE_TRY(auto range, os::AlignedRange::make(bytes, std::max(alignment, os::kHugePageBytes)));
  HEDDLE_CHECK(os::protect(range.data, bytes, os::Access::read_write));
  os::prefer_huge_pages(range.data, bytes);
  const auto both = std::make_shared<std::pair<os::AlignedRange, std::shared_ptr<void>>>(
      std::move(range), std::move(counted));
  return std::shared_ptr<std::byte>(both, both->first.data);
}

Status share_managed(const ptx::Program& program, std::byte* data, std::size_t start,
                     os::SharedFile& file) {
  const auto intrudes = [&](const ptx::Variable& variable) {
    return variable.kind != VariableKind::managed && variable.offset + variable.bytes > start;
  };
  if (start % os::page_size() != 0 || std::ranges::any_of(program.variables(), intrudes))
    internal_error(__FILE__, __LINE__, "managed variables share a page with others");
  const std::size_t bytes = program.data_bytes() - start;
  if (!file) {
    HEDDLE_TRY(os::SharedFile fresh, os::SharedFile::make(bytes));
    HEDDLE_CHECK(fresh.write(0, data + start, bytes));
    file = std::move(fresh);
  }
  return file.map(data + start, bytes, 0, os::Access::read_write);
}

// The modules that are loaded, but for those that have joined another.
struct LoadedModules {
  std::mutex mutex;
  std::map<Module*, std::uint64_t> address_tags;  // 0 until it is needed
};

}  // namespace

Result<std::shared_ptr<ProgramData>> ProgramData::make(const ptx::Program& program, Device& device,
                                                       os::SharedFile* managed_file) {
  const std::optional<std::size_t> managed = managed_start(program);
  const std::size_t bytes = program.data_bytes();
  auto copy = std::make_shared<ProgramData>();
  HEDDLE_TRY(copy->data_,
             zeroed(device, bytes, program.data_alignment(), managed || bytes >= kOwnPagesFrom));
  program.initialize(copy->data());
  if (managed && managed_file != nullptr && !os::kIsWindows)
    HEDDLE_CHECK(share_managed(program, copy->data(), *managed, *managed_file));
  for (const ptx::Variable& variable : program.variables()) {
    if (variable.kind != VariableKind::managed || variable.bytes == 0) continue;
    auto allocation = make_allocation(Allocation::Kind::variable, copy->data() + variable.offset,
                                      variable.bytes, copy->data_, device.ordinal());
    allocation->managed = true;
    if (addresses().add(allocation)) copy->managed_.push_back(std::move(allocation));
  }
  return copy;
}

ProgramData::~ProgramData() {
  for (const AllocationPtr& allocation : managed_) addresses().remove(*allocation);
}

Module::Module(Context& context, ProgramPtr program, std::shared_ptr<ProgramData> data,
               std::shared_ptr<program::Instance> instance, Handle library)
    : context_(context.shared_from_this()),
      program_(std::move(program)),
      data_(std::move(data)),
      instance_(std::move(instance)),
      library_(library) {}

Result<std::shared_ptr<Module>> Module::load(Context& context, ProgramPtr program,
                                             std::shared_ptr<ProgramData> data, Handle library) {
  if (!data) {
    HEDDLE_TRY(data, ProgramData::make(*program, context.device(), nullptr));
  }
  HEDDLE_TRY(auto instance, program::Instance::make(program, data->data()));
  auto module = create<Module>(context.id(), context, program, data, std::move(instance), library);
  for (const ptx::Variable& variable : program->variables()) {
    if (variable.kind != VariableKind::global && variable.kind != VariableKind::constant) continue;
    auto allocation = make_allocation(Allocation::Kind::variable, module->address(variable),
                                      variable.bytes, data, context.device().ordinal());
    if (variable.bytes != 0 && context.adopt(allocation))
      module->variables_.push_back(std::move(allocation));
  }
  auto& loaded = immortal<LoadedModules>();
  const std::scoped_lock lock(loaded.mutex);
  loaded.address_tags[module.get()] = 0;
  return module;
}

Result<std::shared_ptr<Module>> Module::owning(const Context& context, std::uint64_t function) {
  auto& loaded = immortal<LoadedModules>();
  const std::scoped_lock lock(loaded.mutex);
  Module* found = nullptr;
  for (auto& [module, tag] : loaded.address_tags) {
    if (&module->context() != &context) continue;
    if (tag == 0) tag = ptx::address_tag(module->program().units());
    if (tag == (function & ptx::kAddressTagMask) && std::exchange(found, module) != nullptr)
      return fail(Errc::invalid_value,
                  "the module of the device function {:#x} is loaded twice; unload one copy",
                  function);
  }
  if (found != nullptr) return found->shared_from_this();
  return fail(Errc::invalid_value,
              "{:#x} is no device function of this context; read its address from a __device__ "
              "variable",
              function);
}

Result<std::shared_ptr<Module>> Module::join(ProgramPtr program) {
  if (program->variables().size() != program_->variables().size() ||
      program->data_bytes() != program_->data_bytes() ||
      program->constant_bytes() != program_->constant_bytes())
    return Error{Errc::invalid_ptx, "a module that joins another may have no variables of its own"};
  HEDDLE_TRY(auto instance, program::Instance::make(program, data_->data()));
  auto module = create<Module>(context_->id(), *context_, program, data_, std::move(instance), 0);
  module->joined_ = shared_from_this();
  return module;
}

std::shared_ptr<Function> Module::function(const ptx::Kernel& kernel,
                                           std::shared_ptr<const KernelSettings> inherited) {
  const std::scoped_lock lock(mutex_);
  Handle& handle = parts_[&kernel];
  if (auto known = lookup<Function>(handle)) return known;
  auto made = create<Function>(context_->id(), shared_from_this(), kernel, std::move(inherited));
  handle = made->handle();
  return made;
}

Handle Module::reference(const ptx::Variable& variable, const std::function<Handle()>& make) {
  const std::scoped_lock lock(mutex_);
  Handle& handle = parts_[&variable];
  if (handle == 0) handle = make();
  return handle;
}

void Module::bind(const ptx::Variable& variable, std::shared_ptr<const abi::Texture> texture) {
  const std::scoped_lock lock(mutex_);
  auto changed = bindings_ ? std::make_shared<Bindings>(*bindings_) : std::make_shared<Bindings>();
  (*changed)[address(variable)] = std::move(texture);
  bindings_ = std::move(changed);
  has_bindings_ = true;
}

std::shared_ptr<const Module::Bindings> Module::bindings() const {
  if (joined_) return joined_->bindings();
  if (!has_bindings_) return nullptr;
  const std::scoped_lock lock(mutex_);
  return bindings_;
}

void Module::retired() {
  {
    auto& loaded = immortal<LoadedModules>();
    const std::scoped_lock lock(loaded.mutex);
    loaded.address_tags.erase(this);
  }
  std::unique_lock lock(mutex_);
  const auto parts = std::exchange(parts_, {});
  const auto variables = std::exchange(variables_, {});
  lock.unlock();
  for (const auto& [key, handle] : parts) HandleTable::retire(handle);
  for (const AllocationPtr& variable : variables) addresses().remove(*variable);
}

int Function::setting(std::atomic<int> KernelSettings::* which) const {
  const int own = settings.*which;
  return own < 0 && inherited_ ? (*inherited_.*which).load() : own;
}

Result<std::shared_ptr<Module>> Library::module(Context& context) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = modules_.find(context.id()); known != modules_.end())
    if (auto module = lookup<Module>(known->second)) return module;
  std::erase_if(modules_, [](const auto& entry) { return !lookup<Module>(entry.second); });

  std::shared_ptr<ProgramData> data = first_data_taken_ ? nullptr : first_data_;
  if (!data) {
    if (os::kIsWindows && first_data_)
      return Error{Errc::not_supported,
                   "on Windows, __managed__ variables serve only the first context that uses them; "
                   "allocate them with cudaMallocManaged, or use a device on Linux with --remote"};
    HEDDLE_TRY(data, ProgramData::make(*program_, context.device(), &managed_file_));
    if (!first_data_ && managed_start(*program_)) first_data_ = data;
  }
  first_data_taken_ = true;
  HEDDLE_TRY(auto module, Module::load(context, program_, std::move(data), handle()));
  modules_[context.id()] = module->handle();
  return module;
}

std::shared_ptr<Kernel> Library::kernel(const ptx::Kernel& code) {
  const std::scoped_lock lock(mutex_);
  Handle& handle = kernels_[&code];
  if (auto known = lookup<Kernel>(handle)) return known;
  auto made = create<Kernel>(kNoContext, shared_from_this(), code);
  handle = made->handle();
  return made;
}

Result<std::byte*> Library::managed_address(const ptx::Variable& variable) {
  const std::scoped_lock lock(mutex_);
  if (!first_data_) {
    HEDDLE_TRY(Device* const device, Platform::get().device(0));
    HEDDLE_TRY(first_data_, ProgramData::make(*program_, *device, &managed_file_));
  }
  return first_data_->data() + variable.offset;
}

void Library::retired() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [code, handle] : std::exchange(kernels_, {})) HandleTable::retire(handle);
  for (const auto& [context, handle] : std::exchange(modules_, {})) HandleTable::retire(handle);
}

Kernel::Kernel(std::shared_ptr<Library> owner, const ptx::Kernel& code)
    : library(std::move(owner)), kernel(code) {
  for (int i = 0; i < Platform::get().device_count(); ++i)
    settings_.push_back(std::make_shared<KernelSettings>());
}

const std::shared_ptr<KernelSettings>& Kernel::settings(const Device& device) const {
  return settings_[static_cast<std::size_t>(device.ordinal())];
}

Result<std::shared_ptr<Function>> Kernel::function(Context& context) {
  std::shared_ptr<Function> found = lookup<Function>(last_function_);
  if (found && &found->module->context() == &context) return found;
  HEDDLE_TRY(const auto module, library->module(context));
  found = module->function(kernel, settings(context.device()));
  last_function_ = found->handle();
  return found;
}

}  // namespace heddle::core
