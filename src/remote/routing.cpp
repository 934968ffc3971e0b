// Servers, their devices and the threads' contexts.
#include <algorithm>
#include <charconv>
#include <sstream>

#include "base/os/environment.h"
#include "base/os/threads.h"
#include "remote/client.h"

namespace heddle::remote {
namespace {

using marshal::Kind;
using marshal::number_of;
using Value = marshal::Arguments::Value;
namespace type = marshal::type;
using enum api::CallId;

// They would let a program count on sharing memory, or descriptors, with the device.
constexpr CUdevice_attribute kLocalOnly[] = {
    CU_DEVICE_ATTRIBUTE_INTEGRATED,
    CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS,
    CU_DEVICE_ATTRIBUTE_DIRECT_MANAGED_MEM_ACCESS_FROM_HOST,
    CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED,
    CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS,
    CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES,
    CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
    CU_DEVICE_ATTRIBUTE_MEMPOOL_SUPPORTED_HANDLE_TYPES,
    CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED,
    CU_DEVICE_ATTRIBUTE_HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
    CU_DEVICE_ATTRIBUTE_HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
};

// Kernels get these numbers, so they cannot carry their server.
bool is_tagged(const Value& value) {
  return value.type.kind == Kind::handle && value.get() > 2 && &value.type != type::kCUtexObject &&
         &value.type != type::kCUsurfObject && &value.type != type::kCUgraphConditionalHandle;
}

bool names_device(const Value& value) {
  return value.type.kind == Kind::device && static_cast<int>(value.get()) >= 0;
}

// The device in a location, which the schema knows as a plain number.
template <class Visit>
void for_each_ordinal(const marshal::Arguments& arguments, bool results, Visit visit) {
  const marshal::Arguments::Visit each = [&](const Value& value) {
    auto* location = reinterpret_cast<CUmemLocation*>(value.at);
    if (names_device(value)) visit(*reinterpret_cast<int*>(value.at));
    if (value.type.codec == marshal::Codec::location &&
        location->type == CU_MEM_LOCATION_TYPE_DEVICE && location->id >= 0)
      visit(location->id);
  };
  results ? arguments.for_each_result(each) : arguments.for_each_input(each);

  // The attributes of a range, whose types the schema does not know.
  const api::CallId id = arguments.call().id();
  if (!results || (id != MemRangeGetAttribute && id != MemRangeGetAttributes)) return;
  const CUmem_range_attribute* attribute =
      id == MemRangeGetAttribute ? &arguments.as<api::MemRangeGetAttribute>().attribute
                                 : arguments.as<api::MemRangeGetAttributes>().attributes;
  for (const marshal::Arguments::Block& block : arguments.blocks()) {
    if (block.direction != marshal::Direction::out || attribute == nullptr) continue;
    const CUmem_range_attribute which = *attribute++;
    if (which == CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY ||
        which == CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE ||
        which == CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE)
      continue;
    for (int& ordinal : std::span(reinterpret_cast<int*>(block.data), block.bytes / sizeof(int)))
      if (ordinal >= 0) visit(ordinal);
  }
}

Error shares_managed() {
  return {Errc::not_supported,
          "two servers cannot share __managed__ variables; use one server's devices"};
}

Error spans_servers() {
  return {Errc::not_supported,
          "its arguments belong to different servers; copy the data across with cuMemcpyPeer"};
}

}  // namespace

std::vector<std::uint64_t>& thread_contexts() {
  constinit thread_local std::vector<std::uint64_t>* own = nullptr;
  static const os::ThreadExitHook kHook([](void*) { delete std::exchange(own, nullptr); });
  if (own == nullptr) kHook.arm(own = new std::vector<std::uint64_t>);
  return *own;
}

std::uint64_t Client::context_at(const Connection& connection) const {
  const std::vector<std::uint64_t>& stack = thread_contexts();
  return !stack.empty() && server_of(stack.back()) == connection.number() ? stack.back() : 0;
}

Status Client::choose_devices() {
  std::vector<Device> all;
  for (Connection* server : servers_) {
    int count = 0;
    HEDDLE_CHECK(server->call(api::Init{0}));
    HEDDLE_CHECK(server->call(api::DeviceGetCount{&count}));
    for (int ordinal = 0; ordinal < count; ++ordinal) all.push_back({server->number(), ordinal});
  }
  const std::string visible = os::environment("CUDA_VISIBLE_DEVICES");
  has_other_ordinals_ = os::is_in_environment("CUDA_VISIBLE_DEVICES");
  if (!has_other_ordinals_) devices_ = all;
  std::istringstream list(visible);
  std::vector<bool> is_named(all.size());
  for (std::string word; std::getline(list, word, ',');) {
    std::size_t index = 0;
    const char* end = word.data() + word.size();
    if (word.empty() || std::from_chars(word.data(), end, index).ptr != end || index >= all.size())
      break;
    if (is_named[index]) {
      devices_.clear();
      return fail(Errc::no_device, "CUDA_VISIBLE_DEVICES is '{}'; name each device only once",
                  visible);
    }
    is_named[index] = true;
    devices_.push_back(all[index]);
  }
  if (!devices_.empty()) return {};
  return fail(Errc::no_device, "CUDA_VISIBLE_DEVICES is '{}'; name remote devices by their numbers",
              visible);
}

// By its handles, else its device, else its memory, else the current context.
Result<Connection*> Client::route(const Arguments& arguments) {
  if (servers_.size() == 1) return servers_.front();
  std::set<unsigned> named;
  std::optional<unsigned> by_memory, by_code;
  std::unique_lock lock(mutex_);
  arguments.for_each_input([&](const Value& value) {
    if (is_tagged(value) && server_of(value.get()) < servers_.size()) {
      if (libraries_.contains(value.get()) || kernels_.contains(value.get()))
        by_code = server_of(value.get());
      else
        named.insert(server_of(value.get()));
    }
    if (value.type.kind != Kind::address && value.type.kind != Kind::opaque) return;
    const AllocationPtr allocation = allocations_.at(value.get());
    if (allocation && !(allocation->is_host_memory() && (by_memory || arguments.call().is_work())))
      by_memory = allocation->server;
  });
  lock.unlock();
  for_each_ordinal(arguments, false, [&](int ordinal) {
    if (std::cmp_less(ordinal, devices_.size())) named.insert(devices_[ordinal].server);
  });
  if (named.size() > 1 || (by_memory && !named.empty() && *named.begin() != *by_memory))
    return spans_servers();
  if (!named.empty()) return servers_[*named.begin()];
  const std::vector<std::uint64_t>& stack = thread_contexts();
  const api::CallId id = arguments.call().id();
  const bool needs_context = api::info(id).needs == api::Needs::context ||
                             arguments.call().is_work() || marshal::Graphs::concerns(arguments);
  if (by_code && !needs_context) return servers_[*by_code];
  return servers_[by_memory.value_or(stack.empty() ? by_code.value_or(0)
                                                   : server_of(stack.back()))];
}

Result<std::uint64_t> Client::handle_at(unsigned server, std::uint64_t handle) {
  if (server_of(handle) == server) return handle;
  std::unique_lock lock(mutex_);
  if (const auto known = copies_.find({handle, server}); known != copies_.end())
    return known->second;
  const auto kernel = kernels_.find(handle);
  const auto library = libraries_.find(handle);
  std::uint64_t made = 0;
  if (kernel != kernels_.end()) {
    const auto [parent, name] = kernel->second;
    lock.unlock();
    HEDDLE_TRY(const std::uint64_t there, handle_at(server, parent));
    HEDDLE_CHECK(servers_[server]->call(
        api::LibraryGetKernel{reinterpret_cast<CUkernel*>(&made),
                              reinterpret_cast<CUlibrary>(untagged(there)), name.c_str()}));
  } else if (library != libraries_.end()) {
    const std::shared_ptr<Library> source = library->second;
    if (source->has_managed) return shares_managed();
    lock.unlock();
    const std::vector<link::Attachment> images = source->images.attachments();
    const marshal::Call& call = marshal::call_of(source->load);
    HEDDLE_TRY(const auto answer,
               servers_[server]->ask({.key = call.key,
                                      .inputs = source->inputs,
                                      .images = static_cast<std::uint32_t>(images.size())},
                                     images));
    HEDDLE_CHECK(answer.status());
    Arguments loaded;
    HEDDLE_CHECK(loaded.decode(call, source->inputs, nullptr));
    HEDDLE_CHECK(loaded.decode_results(answer.reply.results, nullptr));
    made = loaded.result(type::kCUlibrary);
  } else {
    return handle | (std::uint64_t{0xFF} << kServerShift);  // no driver gave it
  }
  made |= std::uint64_t{server} << kServerShift;
  lock.lock();
  originals_[made] = handle;
  return copies_.try_emplace({handle, server}, made).first->second;
}

Status Client::translate_inputs(const Arguments& arguments, const Connection& connection) {
  Status status;
  arguments.for_each_input([&](const Value& value) {
    if (!is_tagged(value) || !status) return;
    const Result<std::uint64_t> there = handle_at(connection.number(), value.get());
    if (!there)
      status = there.error();
    else if (server_of(*there) == connection.number())
      value.set(untagged(*there));
  });
  for_each_ordinal(arguments, false, [&](int& ordinal) {
    constexpr int kNoSuchDevice = 1 << 20;
    ordinal = std::cmp_less(ordinal, devices_.size()) ? devices_[ordinal].ordinal : kNoSuchDevice;
  });
  return status;
}

void Client::translate_results(const Arguments& arguments, const Connection& connection) {
  if (servers_.size() == 1 && !has_other_ordinals_) return;
  const std::scoped_lock lock(mutex_);
  arguments.for_each_result([&](const Value& value) {
    if (!is_tagged(value)) return;
    const std::uint64_t handle = value.get() | (std::uint64_t{connection.number()} << kServerShift);
    const auto original = originals_.find(handle);
    value.set(original != originals_.end() ? original->second : handle);
  });
  for_each_ordinal(arguments, true, [&](int& ordinal) {
    const auto found = std::ranges::find_if(devices_, [&](const Device& each) {
      return each.server == connection.number() && each.ordinal == ordinal;
    });
    ordinal =
        found != devices_.end() ? static_cast<int>(found - devices_.begin()) : CU_DEVICE_INVALID;
  });
}

Status Client::note_code(const Arguments& arguments, const std::string& inputs,
                         const Enclosures& images) {
  const api::CallId id = arguments.call().id();
  const std::uint64_t library = arguments.input(type::kCUlibrary);
  std::unique_lock lock(mutex_);
  if (id == LibraryLoadData || id == LibraryLoadFromFile)
    libraries_[arguments.result(type::kCUlibrary)] =
        std::make_shared<Library>(Library{id, inputs, images});
  if (const Arguments::Block* name = id == LibraryGetKernel ? arguments.named("name") : nullptr)
    kernels_[arguments.result(type::kCUkernel)] = {
        library, std::string(marshal::text_of(name->data, name->bytes))};
  if (id == LibraryGetManaged && libraries_.contains(library)) {
    libraries_[library]->has_managed = true;
    const auto copy = copies_.lower_bound({library, 0});
    if (copy != copies_.end() && copy->first.first == library) return shares_managed();
  }
  if (id != LibraryUnload) return {};
  std::vector<std::uint64_t> elsewhere;
  std::erase_if(copies_, [&](const auto& row) {
    const auto kernel = kernels_.find(row.first.first);
    if (row.first.first == library) elsewhere.push_back(row.second);
    const bool goes =
        row.first.first == library || (kernel != kernels_.end() && kernel->second.first == library);
    if (goes) originals_.erase(row.second);
    return goes;
  });
  std::erase_if(kernels_, [&](const auto& row) { return row.second.first == library; });
  libraries_.erase(library);
  lock.unlock();
  for (const std::uint64_t copy : elsewhere)
    HEDDLE_CHECK(servers_[server_of(copy)]->call(
        api::LibraryUnload{reinterpret_cast<CUlibrary>(untagged(copy))}));
  return {};
}

std::optional<Status> Client::serve_device_call(api::CallId id, const void* record) {
  const auto exists = [&](int device) {
    return device >= 0 && std::cmp_less(device, devices_.size());
  };
  const auto are_apart = [&](int a, int b) {
    return exists(a) && exists(b) && devices_[a].server != devices_[b].server;
  };
  const auto give = [](int* place, int value) {
    *place = value;
    return Status();
  };
  if (id == DeviceGetCount)
    return give(as<api::DeviceGetCount>(record).count, static_cast<int>(devices_.size()));
  if (id == DeviceGet) {
    const auto& call = as<api::DeviceGet>(record);
    if (exists(call.ordinal)) return give(call.device, call.ordinal);
    return fail(Errc::invalid_device, "there is no device {}; the servers have {}", call.ordinal,
                devices_.size());
  }
  if (id == DeviceGetAttribute) {
    const auto& call = as<api::DeviceGetAttribute>(record);
    if (exists(call.device) && std::ranges::count(kLocalOnly, call.attribute) != 0)
      return give(call.value, 0);
  }
  if (id == DeviceCanAccessPeer) {
    const auto& call = as<api::DeviceCanAccessPeer>(record);
    if (are_apart(call.device, call.peer)) return give(call.can_access_peer, 0);
  }
  if (id == DeviceGetP2PAttribute) {
    const auto& call = as<api::DeviceGetP2PAttribute>(record);
    if (are_apart(call.src, call.dst)) return give(call.value, 0);
  }
  if (id == CtxEnablePeerAccess && !thread_contexts().empty() &&
      server_of(number_of(as<api::CtxEnablePeerAccess>(record).peer)) !=
          server_of(thread_contexts().back()))
    return Error{static_cast<Errc>(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED),
                 "the devices are on different servers; use cuMemcpyPeer"};
  return std::nullopt;
}

// Each request names its context, so the stack is kept here alone.
std::optional<Status> Client::serve_context_call(api::CallId id, const void* record) {
  if (id != CtxGetCurrent && id != CtxSetCurrent && id != CtxPushCurrent &&
      id != CtxPushCurrent_v2 && id != CtxPopCurrent && id != CtxPopCurrent_v2)
    return std::nullopt;
  std::vector<std::uint64_t>& stack = thread_contexts();
  const auto top = reinterpret_cast<CUcontext>(stack.empty() ? 0 : stack.back());
  if (id == CtxGetCurrent || id == CtxPopCurrent || id == CtxPopCurrent_v2) {
    if (id != CtxGetCurrent && stack.empty())
      return Error{Errc::invalid_context, "this thread has no context to pop"};
    if (auto* place = marshal::pointer_at<CUcontext>(static_cast<const std::byte*>(record)))
      *place = top;
    if (id != CtxGetCurrent) stack.pop_back();
    return Status();
  }
  auto* context = marshal::pointer_at<CUctx_st>(static_cast<const std::byte*>(record));
  std::unique_lock lock(mutex_);
  if (!contexts_.contains(number_of(context)) && (context != nullptr || id != CtxSetCurrent))
    return fail(Errc::invalid_context, "{:#x} is no context; it was destroyed, or never was one",
                number_of(context));
  if (id == CtxSetCurrent && !stack.empty()) stack.pop_back();
  if (context != nullptr) stack.push_back(number_of(context));
  return Status();
}

void Client::note_context(const Arguments& arguments, const Connection& connection,
                          const Reply& reply) {
  const api::CallId id = arguments.call().id();
  const std::uint64_t made = arguments.result(type::kCUcontext),
                      given = arguments.input(type::kCUcontext);
  std::vector<std::uint64_t>& stack = thread_contexts();
  const std::scoped_lock lock(mutex_);
  if (made != 0 && !arguments.call().is_question()) contexts_.insert(made);
  if (id == DevicePrimaryCtxRetain) {
    auto& [handle, references] = primaries_[arguments.as<api::DevicePrimaryCtxRetain>().device];
    handle = made;
    ++references;
  } else if (id == DevicePrimaryCtxRelease || id == DevicePrimaryCtxRelease_v2) {
    --primaries_[arguments.as<api::DevicePrimaryCtxRelease>().device].second;
  } else if (id == CtxDestroy || id == CtxDestroy_v2 || id == CtxDetach) {
    const bool was_current = context_at(connection) == given;
    if (was_current && reply.context != untagged(given)) stack.pop_back();
    if (id != CtxDetach || (was_current && reply.context != untagged(given)))
      contexts_.erase(given);
  } else if (made != 0 && id != CtxAttach && !arguments.call().is_question()) {
    stack.push_back(made);
  }
}

// The context, module or library whose memory the call may end; 0 if there is none.
std::uint64_t Client::ending_owner(const Arguments& arguments) {
  const api::CallId id = arguments.call().id();
  const bool resets = id == DevicePrimaryCtxReset || id == DevicePrimaryCtxReset_v2;
  if (resets || id == DevicePrimaryCtxRelease || id == DevicePrimaryCtxRelease_v2) {
    const std::scoped_lock lock(mutex_);
    const auto primary = primaries_.find(arguments.as<api::DevicePrimaryCtxReset>().device);
    return primary != primaries_.end() && (resets || primary->second.second == 1)
               ? primary->second.first
               : 0;
  }
  if (id == CtxDestroy || id == CtxDestroy_v2) {
    const std::uint64_t context = arguments.input(type::kCUcontext);
    const std::scoped_lock lock(mutex_);
    const auto is_it = [&](const auto& row) { return row.second.first == context; };
    return std::ranges::any_of(primaries_, is_it) ? 0 : context;
  }
  if (id == ModuleUnload) return arguments.input(type::kCUmodule);
  return id == LibraryUnload ? arguments.input(type::kCUlibrary) : 0;
}

}  // namespace heddle::remote
