#include "ptx/program.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/os/large_stack.h"
#include "ir/ir.h"
#include "ptx/device_library.h"
#include "ptx/limits.h"
#include "ptx/refusal.h"
#include "ptx/source_map.h"
#include "ptx/uses.h"

namespace heddle::ptx {
namespace {

// Sizes past the device's limits are refused later, so they only need to stay large.
std::uint32_t clamp_size(std::uint64_t bytes) {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(bytes, 1U << 30));
}

// Managed variables get pages of their own, which every device maps.
constexpr std::uint64_t kManagedAlignment = 65536;

bool is_managed(const Declaration& variable) {
  return variable.space == StateSpace::global && variable.managed;
}

Variable::Kind kind_of(const Declaration& declaration) {
  if (declaration.type->name == "texref") return Variable::Kind::texture;
  if (declaration.type->name == "surfref") return Variable::Kind::surface;
  if (declaration.space == StateSpace::constant) return Variable::Kind::constant;
  return declaration.managed ? Variable::Kind::managed : Variable::Kind::global;
}

class LinkedProgram final : public Program {
 public:
  explicit LinkedProgram(std::vector<Unit> units)
      : units_(std::move(units)), linked_(link_units(units_)), uses_(linked_) {
    place([](const Declaration& variable) { return variable.space == StateSpace::constant; });
    linked_.constant_bytes = data_bytes_;
    place([](const Declaration& variable) {
      return variable.space == StateSpace::global && !variable.managed;
    });
    place(is_managed, kManagedAlignment);
    for (const LinkedVariable& variable : linked_.variables)
      if (variable.owner != kNone && variable.declaration->space != StateSpace::shared)
        statics_.try_emplace({variable.unit, variable.owner, variable.declaration->name},
                             variable.definition);
    for (const LinkedVariable* variable : placed_) resolve_addresses(*variable);
    kernels_.reserve(linked_.functions.size());
    kernel_names_.reserve(linked_.functions.size());
    for (std::uint32_t i = 0; i < linked_.functions.size(); ++i) {
      const LinkedFunction& function = linked_.functions[i];
      const FunctionOutline& outline = *function.outline;
      if (outline.is_kernel && outline.is_defined && function.unit->find(outline.name)->index == i)
        add_kernel(i);
    }
    is_complete_.resize(kernels_.size());
  }

  std::span<const Unit> units() const override { return units_; }
  std::size_t kernel_count() const override { return kernels_.size(); }
  std::span<const Variable> variables() const override { return variables_; }
  std::uint64_t constant_bytes() const override { return linked_.constant_bytes; }
  std::uint64_t data_bytes() const override { return data_bytes_; }
  std::uint64_t data_alignment() const override { return data_alignment_; }

  std::span<const Kernel> kernels() const override {
    for (std::size_t i = 0; i < kernels_.size(); ++i) complete(i);
    return kernels_;
  }

  const Kernel* find_kernel(std::string_view name) const override {
    const auto entry = kernel_names_.find(name);
    return entry == kernel_names_.end() ? nullptr : &complete(entry->second);
  }

  const Variable* find_variable(std::string_view name) const override {
    const auto entry = variable_names_.find(name);
    return entry == variable_names_.end() ? nullptr : &variables_[entry->second];
  }

  void initialize(std::byte* data) const override {
    for (const LinkedVariable* variable : placed_)
      for (const Initializer::Run& run : variable->declaration->initializer.runs)
        std::memcpy(data + variable->offset + run.offset, run.bytes.data(), run.bytes.size());
    for (const Relocation& relocation : relocations_) {
      const std::uint64_t base = relocation.in_data ? reinterpret_cast<std::uintptr_t>(data) : 0;
      const std::uint64_t value = (base + relocation.value) >> relocation.shift;
      std::memcpy(data + relocation.offset, &value, relocation.bytes);
    }
  }

  Result<ir::Module> lower(const Kernel& kernel, std::uint32_t stack_bytes,
                           abi::Probes probes) const override {
    Result<ir::Module> module =
        catch_refusal([&] { return lower_kernel(uses_, kernel, stack_bytes, probes); });
    if (module) return module;
    return fail(module.error().code, "kernel {}: {}", kernel.name, module.error().message);
  }

  Position position(std::uint32_t line) const override { return source_map_.find(line); }

  Placement placement(const Kernel& kernel) const override {
    const KernelLayout layout = uses_.lay_out(Linked::function_at(kernel.address), true);
    Placement found{.dynamic_shared_offset = layout.dynamic_shared_offset};
    const auto add = [](std::vector<Placed>& list, const LinkedVariable& variable,
                        std::uint64_t offset) {
      list.push_back(
          {std::string(variable.declaration->name), offset, variable.declaration->bytes});
    };
    for (const auto& [index, offset] : layout.offsets)
      if (linked_.variables[index].declaration->space == StateSpace::shared)
        add(found.shared, linked_.variables[index], offset);
    std::ranges::sort(found.shared, {}, &Placed::offset);
    if (layout.reserves)  // the part that a GPU's driver reserves has no name

      found.shared.push_back({"", layout.reserved_shared_offset, KernelLayout::kReservedBytes});
    for (const LinkedVariable* variable : placed_)
      if (variable->owner != kNone) add(found.statics, *variable, variable->offset);
    return found;
  }

  std::string describe_line(std::uint32_t line) const override {
    const Position found = position(line);
    if (found.unit == nullptr) return "an unknown line";
    if (found.frames.empty()) return describe_place(*found.unit, found.ptx_line);
    return fmt::format("{}:{}", found.frames[0].file, found.frames[0].line);
  }

 private:
  struct Relocation {
    std::uint64_t offset, value;
    unsigned bytes, shift;
    bool in_data;
  };

  // The first variable of the group starts at a multiple of `boundary`.
  void place(bool (*is_in_group)(const Declaration&), std::uint64_t boundary = 1) {
    for (std::uint32_t i = 0; i < linked_.variables.size(); ++i) {
      LinkedVariable& variable = linked_.variables[i];
      const Declaration& declaration = *variable.declaration;
      if (!is_in_group(declaration) || variable.definition != i || !variable.is_defined()) continue;
      // Programs read arrays by vector whatever alignment they declare, and a GPU lets them.
      const std::uint64_t alignment =
          std::max<std::uint64_t>(declaration.alignment, declaration.bytes >= 16 ? 16 : 1);
      variable.offset = align_up(data_bytes_, std::max(alignment, std::exchange(boundary, 1)));
      data_bytes_ = variable.offset + declaration.bytes;
      data_alignment_ = std::max(data_alignment_, alignment);
      if (data_bytes_ > kMaxDataBytes)
        refuse(Errc::out_of_memory, "the module's variables exceed the limit of {} bytes",
               kMaxDataBytes);
      placed_.push_back(&variable);
      if (variable.owner != kNone) continue;
      name(variable_names_, declaration.name, declaration.linkage, variables_.size());
      variables_.push_back({std::string(declaration.name), kind_of(declaration), variable.offset,
                            declaration.bytes});
    }
  }

  // A public name hides a private one of another unit.
  static void name(std::unordered_map<std::string_view, std::size_t>& names, std::string_view name,
                   Linkage linkage, std::size_t index) {
    const auto entry = names.try_emplace(name, index).first;
    if (linkage != Linkage::internal) entry->second = index;
  }

  std::optional<Symbol> find_symbol(const LinkedVariable& user, std::string_view name) const {
    const auto sibling = statics_.find({user.unit, user.owner, name});
    if (sibling != statics_.end()) return Symbol{false, sibling->second};
    const Symbol* symbol = user.unit->find(name);
    return symbol != nullptr ? std::optional(*symbol) : std::nullopt;
  }

  void resolve_addresses(const LinkedVariable& variable) {
    for (const Initializer::Address& address : variable.declaration->initializer.addresses) {
      const std::optional<Symbol> symbol = find_symbol(variable, address.symbol);
      const LinkedVariable* target =
          symbol && !symbol->is_function ? &linked_.variables[symbol->index] : nullptr;
      if (!symbol || (target != nullptr &&
                      (!target->is_defined() || target->declaration->space < StateSpace::global)))
        refuse(Errc::invalid_ptx,
               "{}: '{}' starts as the address of '{}', which is not a function or a defined "
               ".global or .const variable",
               describe_place(*variable.unit->source, variable.declaration->line),
               variable.declaration->name, address.symbol);
      const std::uint64_t base =
          target != nullptr ? target->offset : linked_.address_of(symbol->index);
      relocations_.push_back({variable.offset + address.offset, base + address.addend,
                              address.bytes, address.shift, target != nullptr});
    }
  }

  void add_kernel(std::uint32_t index) {
    const LinkedFunction& function = linked_.functions[index];
    const FunctionOutline& outline = *function.outline;
    Kernel kernel{.name = std::string(outline.name),
                  .max_threads = static_cast<std::uint32_t>(outline.max_threads),
                  .required_block = outline.required_block,
                  .arch = function.unit->outline.arch,
                  .address = linked_.address_of(index),
                  .index = kernels_.size()};
    kernel.parameters.reserve(outline.signature.parameters.size());
    for (const Declaration& parameter : outline.signature.parameters) {
      const std::uint64_t offset = align_up(kernel.parameter_bytes, parameter.alignment);
      if (offset + parameter.bytes > abi::kMaxParamBytes)
        refuse(Errc::invalid_ptx, "{}: the parameters of {} exceed the limit of {} bytes",
               describe_place(*function.unit->source, outline.line), outline.name,
               abi::kMaxParamBytes);
      kernel.parameters.push_back({clamp_size(offset), clamp_size(parameter.bytes)});
      kernel.parameter_bytes = clamp_size(offset + parameter.bytes);
    }
    name(kernel_names_, outline.name, outline.linkage, kernels_.size());
    kernels_.push_back(std::move(kernel));
  }

  // Fills in what only the bodies tell.
  const Kernel& complete(std::size_t index) const {
    const std::scoped_lock lock(kernels_mutex_);
    Kernel& kernel = kernels_[index];
    if (is_complete_[index]) return kernel;
    const Result<KernelLayout> layout = os::on_large_stack([&] {
      return catch_refusal([&] { return uses_.lay_out(Linked::function_at(kernel.address)); });
    });
    if (layout) {
      kernel.shared_bytes = clamp_size(layout->shared_bytes);
      kernel.dynamic_shared_offset = clamp_size(layout->dynamic_shared_offset);
      kernel.local_bytes = clamp_size(layout->local_bytes + layout->frame_bytes);
    } else {
      kernel.syntax = layout.error();
    }
    is_complete_[index] = true;
    return kernel;
  }

  std::vector<Unit> units_;
  Linked linked_;
  Uses uses_;
  mutable std::mutex kernels_mutex_;
  mutable std::vector<Kernel> kernels_;
  mutable std::vector<bool> is_complete_;
  std::vector<Variable> variables_;
  std::unordered_map<std::string_view, std::size_t> kernel_names_, variable_names_;
  std::vector<const LinkedVariable*> placed_;
  // Variables that a function declares, by unit, function and name.
  std::map<std::tuple<const LinkedUnit*, std::uint32_t, std::string_view>, std::uint32_t> statics_;
  std::vector<Relocation> relocations_;
  std::uint64_t data_bytes_ = 0, data_alignment_ = 16;
  SourceMap source_map_{linked_};
};

}  // namespace

Result<std::shared_ptr<const Program>> Program::link(std::vector<Unit> units) {
  return catch_refusal([&]() -> std::shared_ptr<const Program> {
    return std::make_shared<LinkedProgram>(with_device_library(std::move(units)));
  });
}

}  // namespace heddle::ptx
