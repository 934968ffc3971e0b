#include "marshal/kernels.h"

#include <xxhash.h>

#include <algorithm>

#include "base/os/large_stack.h"
#include "base/settings.h"

namespace heddle::marshal {
namespace {

bool is_code(const Type& type) {
  return &type == type::kCUmodule || &type == type::kCUlibrary || &type == type::kCUlinkState;
}

// Also in a record: a node that was made from a CUkernel gives back a function.
bool gives_function(const Field& field) {
  return field.direction == Direction::out &&
         (field.type == type::kCUfunction ||
          std::ranges::count(field.type->fields, type::kCUfunction, &Field::type) != 0);
}

// The first handle that a call takes or gives, among those of modules, libraries and linkers.
std::uint64_t code_among(const Arguments& arguments, bool results) {
  for (const Type* type : {type::kCUmodule, type::kCUlibrary, type::kCUlinkState})
    if (const std::uint64_t handle = results ? arguments.result(type) : arguments.input(type))
      return handle;
  return 0;
}

}  // namespace

std::uint64_t digest(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

Result<std::vector<ptx::Unit>> units_of(const std::shared_ptr<const std::string>& image) {
  HEDDLE_TRY(const unsigned arch, settings::arch());
  const std::shared_ptr<const void> loadable = ptx::loadable_image(image);
  return loadable.get() == image->data() ? ptx::read_image(*image, arch)
                                         : ptx::read_image_at(loadable.get(), arch);
}

bool Kernels::concerns(const Call& call) {
  return std::ranges::any_of(call.record->fields, [](const Field& field) {
    return is_code(*field.type) || gives_function(field);
  });
}

void Kernels::note_image(const Arguments& arguments) {
  const Arguments::Image& image = arguments.images().front();
  if (!image.bytes) return;
  const std::uint64_t made = code_among(arguments, true);
  std::shared_ptr<Code>& code = codes_[made != 0 ? made : code_among(arguments, false)];
  if (made != 0 || !code)
    code =
        std::make_shared<Code>(Code{made, arguments.result(type::kCUlibrary) != 0, image.number});
  if (!wants_programs_ && driver_.has(api::CallId::FuncGetParamInfo)) return;
  if (arguments.call().id() == api::CallId::LinkComplete) {
    linked_[digest(*image.bytes)] = code;
  } else if (const auto linked = linked_.find(digest(*image.bytes)); linked != linked_.end()) {
    std::ranges::copy(std::vector(linked->second->sources), std::back_inserter(code->sources));
  } else {
    code->sources.push_back(image.bytes);
  }
}

bool Kernels::note_kernel(const Arguments& arguments, const Arguments::Value& result) {
  const std::uint64_t handle = result.get();
  if (handle == 0) return false;
  Kernel kernel{.is_function = &result.type == type::kCUfunction};
  const auto code = codes_.find(code_among(arguments, false));
  if (code != codes_.end()) kernel.code = code->second;
  const std::uint64_t made_from =
      kernel.is_function ? arguments.input(type::kCUkernel) | arguments.result(type::kCUkernel) : 0;
  if (const auto source = kernels_.find(made_from); source != kernels_.end()) {
    kernel.name = source->second->name;
    kernel.code = source->second->code;
  } else if (const Arguments::Block* name = arguments.named("name")) {
    kernel.name = text_of(name->data, name->bytes);
  } else {
    const char* text = nullptr;
    if (kernel.is_function ? driver_(api::FuncGetName{&text, pointer_at<CUfunc_st>(result.at)})
                           : driver_(api::KernelGetName{&text, pointer_at<CUkern_st>(result.at)}))
      kernel.name = text;
  }
  // A driver may use a handle again once its context has gone.
  std::shared_ptr<Kernel>& known = kernels_[handle];
  if (known && (known->name == kernel.name || kernel.name.empty()) &&
      (known->code == kernel.code || !kernel.code))
    return false;
  known = std::make_shared<Kernel>(std::move(kernel));
  return true;
}

std::vector<std::uint64_t> Kernels::observe(const Arguments& arguments) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::uint64_t> added;
  if (!arguments.images().empty()) note_image(arguments);
  arguments.for_each_input([&](const Arguments::Value& value) {
    if (!value.field.frees || !is_code(value.type)) return;
    const auto found = codes_.find(value.get());
    if (found == codes_.end()) return;
    const std::shared_ptr<Code> code = found->second;
    std::erase_if(kernels_, [&](const auto& row) { return row.second->code == code; });
    std::erase_if(codes_, [&](const auto& row) { return row.second == code; });
  });
  arguments.for_each_result([&](const Arguments::Value& value) {
    if ((&value.type == type::kCUfunction || &value.type == type::kCUkernel) &&
        note_kernel(arguments, value))
      added.push_back(value.get());
  });
  if (arguments.call().id() == api::CallId::LibraryGetModule)
    if (const auto library = codes_.find(arguments.input(type::kCUlibrary));
        library != codes_.end())
      codes_[arguments.result(type::kCUmodule)] = std::shared_ptr(library->second);
  return added;
}

std::shared_ptr<const Kernels::Kernel> Kernels::find(std::uint64_t handle) {
  const std::scoped_lock lock(mutex_);
  const auto found = kernels_.find(handle);
  return found != kernels_.end() ? found->second : nullptr;
}

std::shared_ptr<const ptx::Program> Kernels::program(Code& code) {
  const std::scoped_lock lock(mutex_);
  if (code.program) return *code.program;
  std::vector<ptx::Unit> all;
  for (const auto& source : std::exchange(code.sources, {}))
    if (auto units = units_of(source)) std::ranges::move(*units, std::back_inserter(all));
  auto linked = os::on_large_stack([&] { return ptx::Program::link(std::move(all)); });
  return *(code.program = linked ? *linked : nullptr);
}

std::shared_ptr<const std::vector<std::uint32_t>> Kernels::ask_sizes(std::uint64_t handle,
                                                                     Kernel& kernel) {
  auto sizes = std::make_shared<std::vector<std::uint32_t>>();
  if (driver_.has(api::CallId::FuncGetParamInfo)) {
    for (std::size_t offset = 0, bytes = 0;; sizes->push_back(static_cast<std::uint32_t>(bytes))) {
      const std::size_t index = sizes->size();
      const Status status = kernel.is_function
                                ? driver_(api::FuncGetParamInfo{
                                      reinterpret_cast<CUfunction>(handle), index, &offset, &bytes})
                                : driver_(api::KernelGetParamInfo{
                                      reinterpret_cast<CUkernel>(handle), index, &offset, &bytes});
      if (!status) return status.error().code == Errc::invalid_value ? sizes : nullptr;
    }
  }
  const auto linked = kernel.code ? program(*kernel.code) : nullptr;
  const ptx::Kernel* entry = nullptr;
  if (!linked || !os::call_on_large_stack([&] { entry = linked->find_kernel(kernel.name); }) ||
      entry == nullptr)
    return nullptr;
  for (const ptx::Parameter& parameter : entry->parameters) sizes->push_back(parameter.bytes);
  return sizes;
}

std::shared_ptr<const std::vector<std::uint32_t>> Kernels::sizes(std::uint64_t handle) {
  const std::scoped_lock lock(mutex_);
  const auto found = kernels_.find(handle);
  if (found == kernels_.end()) return nullptr;
  Kernel& kernel = *found->second;
  if (!kernel.sizes) kernel.sizes = ask_sizes(handle, kernel);
  return *kernel.sizes;
}

}  // namespace heddle::marshal
