// A stream's waits for words of memory, and its writes to them.
#include "core/monitor.h"
#include "local/actions.h"

namespace heddle::local {
namespace {

template <class Word>
Status need_word(CUdeviceptr address, os::Access access, core::Needs& needs) {
  if (address % sizeof(Word) != 0)
    return fail(Errc::invalid_value, "{:#x} is not a multiple of {}", address, sizeof(Word));
  HEDDLE_TRY(const auto owner, core::addresses().covering(bytes_at(address), sizeof(Word), access));
  needs.push_back(core::need_memory(*owner, bytes_at(address), sizeof(Word), access));
  return {};
}

template <class Word>
Result<core::WorkPtr> write_word(CUdeviceptr address, Word value, unsigned flags,
                                 core::Needs& needs) {
  HEDDLE_CHECK(check_flags(flags, CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER));
  HEDDLE_CHECK(need_word<Word>(address, os::Access::read_write, needs));
  if (core::monitor() != nullptr) core::monitor()->exposed(bytes_at(address), sizeof value);
  return core::make_step([address, value] {
    std::atomic_ref(*reinterpret_cast<Word*>(address)).store(value);
    return Status();
  });
}

template <class Word>
Result<core::WorkPtr> wait_for_word(CUdeviceptr address, Word value, unsigned flags,
                                    core::Needs& needs) {
  HEDDLE_CHECK(check_flags(flags, CU_STREAM_WAIT_VALUE_NOR | CU_STREAM_WAIT_VALUE_FLUSH));
  HEDDLE_CHECK(need_word<Word>(address, os::Access::read, needs));
  return core::make_poll([address, value, flags] {
    const Word seen = std::atomic_ref(*reinterpret_cast<Word*>(address)).load();
    switch (flags & CU_STREAM_WAIT_VALUE_NOR) {
      case CU_STREAM_WAIT_VALUE_GEQ:
        return static_cast<std::make_signed_t<Word>>(seen - value) >= 0;
      case CU_STREAM_WAIT_VALUE_EQ: return seen == value;
      case CU_STREAM_WAIT_VALUE_AND: return (seen & value) != 0;
      default: return static_cast<Word>(~(seen | value)) != 0;
    }
  });
}

Result<core::WorkPtr> operation_work(const CUstreamBatchMemOpParams& operation,
                                     core::Needs& needs) {
  const auto& wait = operation.waitValue;
  const auto& write = operation.writeValue;
  switch (operation.operation) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
      return wait_for_word(wait.address, wait.value, wait.flags, needs);
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
      return wait_for_word(wait.address, wait.value64, wait.flags, needs);
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
      return write_word(write.address, write.value, write.flags, needs);
    case CU_STREAM_MEM_OP_WRITE_VALUE_64:
      return write_word(write.address, write.value64, write.flags, needs);
    // The reads and writes above are sequentially consistent already.
    case CU_STREAM_MEM_OP_BARRIER:
    case CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES: return core::make_sequence({});
  }
  return bad_value("memory operation", operation.operation);
}

// Waits and writes have the same layout.
template <class Call>
Status one_operation(const Call& call, CUstreamBatchMemOpType type) {
  CUstreamBatchMemOpParams operation{};
  operation.waitValue = {type, call.dptr, {}, call.flags, 0};
  operation.waitValue.value64 = call.value;
  return serve(api::StreamBatchMemOp_v2{call.stream, 1, &operation, 0});
}

}  // namespace

Result<core::WorkPtr> memory_operations_work(std::span<const CUstreamBatchMemOpParams> operations,
                                             core::Needs& needs) {
  if (operations.size() == 1) return operation_work(operations[0], needs);
  std::vector<core::WorkPtr> steps;
  for (const CUstreamBatchMemOpParams& operation : operations) {
    HEDDLE_TRY(core::WorkPtr step, operation_work(operation, needs));
    steps.push_back(std::move(step));
  }
  return core::make_sequence(std::move(steps));
}

Status serve(const api::StreamBatchMemOp_v2& call) {
  CUgraphNodeParams node = node_params(CU_GRAPH_NODE_TYPE_BATCH_MEM_OP);
  node.memOp = {nullptr, call.count, call.params, call.flags};
  return submit(call.stream, node);
}

Status serve(const api::StreamWaitValue32_v2& call) {
  return one_operation(call, CU_STREAM_MEM_OP_WAIT_VALUE_32);
}

Status serve(const api::StreamWaitValue64_v2& call) {
  return one_operation(call, CU_STREAM_MEM_OP_WAIT_VALUE_64);
}

Status serve(const api::StreamWriteValue32_v2& call) {
  return one_operation(call, CU_STREAM_MEM_OP_WRITE_VALUE_32);
}

Status serve(const api::StreamWriteValue64_v2& call) {
  return one_operation(call, CU_STREAM_MEM_OP_WRITE_VALUE_64);
}

}  // namespace heddle::local
