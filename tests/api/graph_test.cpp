// Graphs: built, captured, changed and run.
#include <sys/eventfd.h>
#include <unistd.h>

#include <functional>
#include <thread>

#include "api/fixture.h"

namespace heddle::test {
namespace {

class Graphs : public Driver {
 protected:
  void SetUp() override {
    Driver::SetUp();
    data = upload({0});
    stream = new_stream(CU_STREAM_DEFAULT);
    OK(cuGraphCreate(&graph, 0));
  }

  CUgraphNode add_affine(CUgraph to, unsigned n, std::vector<CUgraphNode> after = {}) {
    void* arguments[] = {&data, &data, &n};
    const CUDA_KERNEL_NODE_PARAMS params{kernel("affine"), 1, 1, 1, 1, 1, 1, 0, arguments};
    CUgraphNode node = nullptr;
    OK(cuGraphAddKernelNode_v2(&node, to, after.data(), after.size(), &params));
    return node;
  }

  // Until the word is 1.
  CUgraphNode add_wait(CUgraph to, CUdeviceptr flag) {
    CUstreamBatchMemOpParams operation{};
    operation.waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, flag, {1}};
    const CUDA_BATCH_MEM_OP_NODE_PARAMS params{context, 1, &operation, 0};
    CUgraphNode node = nullptr;
    OK(cuGraphAddBatchMemOpNode(&node, to, nullptr, 0, &params));
    return node;
  }

  CUgraph* add_conditional(CUgraphConditionalHandle handle, CUgraphConditionalNodeType type,
                           unsigned bodies) {
    CUgraphNodeParams params{CU_GRAPH_NODE_TYPE_CONDITIONAL};
    params.conditional = {handle, type, bodies, nullptr, context};
    CUgraphNode node = nullptr;
    OK(cuGraphAddNode(&node, graph, nullptr, 0, &params));
    return params.conditional.phGraph_out;
  }

  void begin(CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL) {
    OK(cuStreamBeginCapture_v2(stream, mode));
  }
  void instantiate(unsigned flags = 0) { OK(cuGraphInstantiateWithFlags(&exec, graph, flags)); }
  // What the graph makes of a word that starts at 0.
  std::uint32_t run() {
    OK(cuMemsetD32Async(data, 0, 1, stream));
    OK(cuGraphLaunch(exec, stream));
    return word(data);
  }

  CUdeviceptr data = 0;
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  CUgraphExec exec = nullptr;
};

TEST_F(Graphs, DependenciesDecideTheOrderAndCyclesAreRefused) {
  const CUgraphNode last = add_affine(graph, 1);
  const CUgraphNode first = add_affine(graph, 2);
  OK(cuGraphAddDependencies(graph, &first, &last, 1));
  FAILS(INVALID_VALUE, cuGraphAddDependencies(graph, &first, &last, 1));
  instantiate();
  OK(cuGraphAddDependencies(graph, &last, &first, 1));
  CUgraphExec other = nullptr;
  CUDA_GRAPH_INSTANTIATE_PARAMS params{};
  FAILS(INVALID_VALUE, cuGraphInstantiateWithParams(&other, graph, &params));
  EXPECT_EQ(params.result_out, CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE);
  OK(cuGraphDestroy(graph));
  FAILS(INVALID_VALUE, cuGraphDestroyNode(first));
  EXPECT_EQ(run(), 7U);
}

TEST_F(Graphs, AnExecutableChangesApartFromItsGraph) {
  const CUgraphNode first = add_affine(graph, 1);
  const CUgraphNode second = add_affine(graph, 2, {first});
  instantiate();
  CUDA_KERNEL_NODE_PARAMS params{};
  OK(cuGraphKernelNodeGetParams_v2(second, &params));
  CUDA_KERNEL_NODE_PARAMS again{};
  OK(cuGraphKernelNodeGetParams_v2(second, &again));
  EXPECT_EQ(again.kernelParams, params.kernelParams);
  EXPECT_EQ(*static_cast<unsigned*>(params.kernelParams[2]), 2U);
  unsigned n = 10;
  void* arguments[] = {&data, &data, &n};
  params.kernelParams = arguments;
  OK(cuGraphKernelNodeSetParams_v2(first, &params));
  EXPECT_EQ(run(), 5U);
  OK(cuGraphExecKernelNodeSetParams_v2(exec, second, &params));
  EXPECT_EQ(run(), 13U);

  CUgraph copy = nullptr;
  CUgraphExecUpdateResultInfo info{};
  OK(cuGraphClone(&copy, graph));
  OK(cuGraphExecUpdate_v2(exec, copy, &info));
  EXPECT_EQ(run(), 32U);
  OK(cuGraphNodeSetEnabled(exec, first, 0));
  EXPECT_EQ(run(), 2U);
  add_affine(copy, 3);
  FAILS(GRAPH_EXEC_UPDATE_FAILURE, cuGraphExecUpdate_v2(exec, copy, &info));
  EXPECT_EQ(info.result, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
  EXPECT_EQ(run(), 2U);
}

TEST_F(Graphs, ChildrenAreCopiesAndNestOnlySoDeep) {
  add_affine(graph, 1);
  for (int depth = 2;; ++depth) {
    CUgraph outer = nullptr;
    CUgraphNode child = nullptr;
    OK(cuGraphCreate(&outer, 0));
    if (depth == 65) {
      FAILS(INVALID_VALUE, cuGraphAddChildGraphNode(&child, outer, nullptr, 0, graph));
      break;
    }
    OK(cuGraphAddChildGraphNode(&child, outer, nullptr, 0, graph));
    if (depth == 2) add_affine(outer, 4, {child});
    OK(cuGraphDestroy(std::exchange(graph, outer)));
  }
  instantiate();
  EXPECT_EQ(run(), 7U);
}

TEST_F(Graphs, CaptureFollowsEventsAcrossStreamsAndRunsNothing) {
  const CUstream side = new_stream();
  const CUevent event = new_event();
  const Flag out;
  begin();
  OK(launch("affine", stream, data, 1));
  OK(cuEventRecord(event, stream));
  OK(cuStreamWaitEvent(side, event, 0));
  OK(launch("affine", side, data, 2));
  OK(cuMemcpyAsync(out.address(), data, 4, side));
  OK(cuEventRecord(event, side));
  FAILS(CAPTURED_EVENT, cuEventQuery(event));
  OK(cuStreamWaitEvent(stream, event, 0));
  OK(cuLaunchHostFunc(
      stream, [](void* flag) { *static_cast<unsigned*>(flag) *= 2; },
      reinterpret_cast<void*>(out.address())));
  OK(cuStreamEndCapture(stream, &graph));
  std::size_t nodes = 0;
  OK(cuGraphGetNodes(graph, nullptr, &nodes));
  EXPECT_EQ(nodes, 4U);
  EXPECT_EQ(word(data), 0U);
  instantiate();
  EXPECT_EQ(run(), 5U);
  EXPECT_EQ(out->load(), 10U);
}

TEST_F(Graphs, WhatCannotBeCapturedSpoilsTheCapture) {
  const auto ends_spoiled = [&] {
    FAILS(STREAM_CAPTURE_INVALIDATED, launch("affine", stream, data, 1));
    FAILS(STREAM_CAPTURE_INVALIDATED, cuStreamEndCapture(stream, &graph));
    EXPECT_EQ(graph, nullptr);
  };
  CUdeviceptr more = 0;
  begin();
  FAILS(STREAM_CAPTURE_UNSUPPORTED, cuStreamSynchronize(stream));
  ends_spoiled();
  begin();
  FAILS(STREAM_CAPTURE_UNSUPPORTED, cuCtxSynchronize());
  ends_spoiled();
  begin();
  FAILS(STREAM_CAPTURE_IMPLICIT, launch("affine", nullptr, data, 1));
  ends_spoiled();
  begin();
  FAILS(STREAM_CAPTURE_UNSUPPORTED, cuMemAlloc_v2(&more, 4));
  ends_spoiled();

  const CUstream side = new_stream();
  const CUevent event = new_event();
  begin(CU_STREAM_CAPTURE_MODE_RELAXED);
  OK(cuMemAlloc_v2(&more, 4));
  OK(cuEventRecord(event, stream));
  OK(cuStreamWaitEvent(side, event, 0));
  OK(launch("affine", side, data, 1));
  FAILS(STREAM_CAPTURE_UNJOINED, cuStreamEndCapture(stream, &graph));
  EXPECT_EQ(word(data), 0U);
}

TEST_F(Graphs, EventNodesOrderAGraphWithOtherStreams) {
  const Flag go;
  const CUstream before = new_stream(), after = new_stream();
  const CUevent in = new_event(), out = new_event();
  begin();
  OK(cuStreamWaitEvent(stream, in, CU_EVENT_WAIT_EXTERNAL));
  OK(launch("affine", stream, data, 2));
  OK(cuEventRecordWithFlags(out, stream, CU_EVENT_RECORD_EXTERNAL));
  OK(cuStreamEndCapture(stream, &graph));
  instantiate();
  OK(cuStreamWaitValue32_v2(before, go.address(), 1, 0));
  OK(launch("affine", before, data, 1));
  OK(cuEventRecord(in, before));
  OK(cuGraphLaunch(exec, stream));
  FAILS(NOT_READY, cuEventQuery(out));
  OK(cuStreamWaitEvent(after, out, 0));
  OK(launch("affine", after, data, 3));
  go->store(1);
  EXPECT_EQ(word(data), 18U);
}

TEST_F(Graphs, AnExecutablesEventsAndChildrenCanBeReplaced) {
  const Flag go;
  const CUevent idle = new_event(), in = new_event(), out = new_event();
  CUgraph children[2] = {};
  for (unsigned i = 0; i < 2; ++i) {
    OK(cuGraphCreate(&children[i], 0));
    add_affine(children[i], 4 + i);
  }
  CUgraphNode wait = nullptr, child = nullptr, record = nullptr;
  OK(cuGraphAddEventWaitNode(&wait, graph, nullptr, 0, idle));
  OK(cuGraphAddChildGraphNode(&child, graph, &wait, 1, children[0]));
  OK(cuGraphAddEventRecordNode(&record, graph, &child, 1, idle));
  instantiate();
  EXPECT_EQ(run(), 4U);

  OK(cuGraphExecEventWaitNodeSetEvent(exec, wait, in));
  OK(cuGraphExecChildGraphNodeSetParams(exec, child, children[1]));
  OK(cuGraphExecEventRecordNodeSetEvent(exec, record, out));
  const CUstream before = new_stream();
  OK(cuStreamWaitValue32_v2(before, go.address(), 1, 0));
  OK(cuEventRecord(in, before));
  OK(cuGraphLaunch(exec, stream));
  FAILS(NOT_READY, cuEventQuery(out));
  go->store(1);
  EXPECT_EQ(word(data), (4U * 3) + 5);
  CUevent kept = nullptr;
  OK(cuGraphEventRecordNodeGetEvent(record, &kept));
  EXPECT_EQ(kept, idle);
}

TEST_F(Graphs, SemaphoreNodesWaitAndSignal) {
  int counters[2] = {};
  CUexternalSemaphore semaphores[2] = {};
  for (unsigned i = 0; i < 2; ++i) {
    counters[i] = eventfd(0, EFD_NONBLOCK);
    const CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC handle{CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD,
                                                     {dup(counters[i])}};
    OK(cuImportExternalSemaphore(&semaphores[i], &handle));
  }
  const CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS how_to_wait{};
  const CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS how_to_signal{};
  const CUDA_EXT_SEM_WAIT_NODE_PARAMS wait{&semaphores[0], &how_to_wait, 1};
  const CUDA_EXT_SEM_SIGNAL_NODE_PARAMS signal{&semaphores[1], &how_to_signal, 1};
  CUgraphNode first = nullptr, last = nullptr;
  OK(cuGraphAddExternalSemaphoresWaitNode(&first, graph, nullptr, 0, &wait));
  const CUgraphNode middle = add_affine(graph, 6, {first});
  OK(cuGraphAddExternalSemaphoresSignalNode(&last, graph, &middle, 1, &signal));
  CUDA_EXT_SEM_SIGNAL_NODE_PARAMS kept{};
  OK(cuGraphExternalSemaphoresSignalNodeGetParams(last, &kept));
  EXPECT_EQ(std::vector(kept.extSemArray, kept.extSemArray + kept.numExtSems),
            std::vector{semaphores[1]});

  instantiate();
  OK(cuGraphLaunch(exec, stream));
  FAILS(NOT_READY, cuStreamQuery(stream));
  eventfd_t signals = 0;
  EXPECT_EQ(eventfd_read(counters[1], &signals), -1);
  eventfd_write(counters[0], 1);
  EXPECT_EQ(word(data), 6U);
  EXPECT_EQ(eventfd_read(counters[1], &signals), 0);
  for (unsigned i = 0; i < 2; ++i) {
    OK(cuDestroyExternalSemaphore(semaphores[i]));
    close(counters[i]);
  }
}

TEST_F(Graphs, AnAllocationLivesFromALaunchUntilItIsFreed) {
  CUdeviceptr kept = 0, scratch = 0;
  begin();
  OK(cuMemAllocAsync(&scratch, 4, stream));
  OK(cuMemAllocAsync(&kept, 4, stream));
  OK(cuMemsetD32Async(scratch, 21, 1, stream));
  OK(launch("copy", stream, kept, 0, scratch));
  OK(cuMemFreeAsync(scratch, stream));
  OK(cuStreamEndCapture(stream, &graph));
  instantiate();
  run();
  FAILS(INVALID_VALUE, cuGraphLaunch(exec, stream));
  OK(cuMemFreeAsync(kept, stream));
  run();
  OK(cuGraphExecDestroy(exec));
  instantiate(CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
  run();
  OK(cuGraphExecDestroy(exec));
  OK(cuGraphDestroy(graph));
  OK(cuDeviceGraphMemTrim(0));
  EXPECT_EQ(word(kept), 21U);
  OK(cuMemFree_v2(kept));
  std::uint64_t used = 1;
  OK(cuDeviceGetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT, &used));
  EXPECT_EQ(used, 0U);
}

TEST_F(Graphs, AnAddressIsUsedAgainOnlyAfterItsFree) {
  const auto allocate = [&](std::size_t bytes, std::vector<CUgraphNode> after) {
    CUDA_MEM_ALLOC_NODE_PARAMS params{
        {CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}}, nullptr, 0, bytes};
    CUgraphNode node = nullptr;
    OK(cuGraphAddMemAllocNode(&node, graph, after.data(), after.size(), &params));
    return std::pair(node, params.dptr);
  };
  const auto [first, address] = allocate(1000, {});
  CUgraphNode freed = nullptr;
  OK(cuGraphAddMemFreeNode(&freed, graph, &first, 1, address));
  const CUgraphNode later = add_affine(graph, 1, {freed});
  EXPECT_NE(allocate(1000, {first}).second, address);
  EXPECT_NE(allocate(1001, {later}).second, address);
  EXPECT_EQ(allocate(1000, {later}).second, address);
  EXPECT_NE(allocate(1000, {later}).second, address);
  EXPECT_NE(cuGraphRemoveDependencies(graph, &freed, &later, 1), CUDA_SUCCESS);
  EXPECT_NE(cuGraphDestroyNode(later), CUDA_SUCCESS);
  OK(cuGraphDestroy(graph));
}

TEST_F(Graphs, TemporariesMayAddUpToMoreThanTheDeviceHas) {
  std::size_t free = 0;
  OK(cuMemGetInfo_v2(&free, nullptr));
  std::vector<CUgraphExec> execs;
  for (int i = 0; i < 3; ++i) {
    begin();
    for (int step = 0; step < 3; ++step) {
      CUdeviceptr scratch = 0;
      OK(cuMemAllocAsync(&scratch, free / 5 * 2, stream));
      OK(launch("copy", stream, scratch, 0, data));
      OK(launch("affine", stream, scratch, 1));
      OK(launch("copy", stream, data, 0, scratch));
      OK(cuMemFreeAsync(scratch, stream));
    }
    OK(cuStreamEndCapture(stream, &graph));
    instantiate();
    execs.push_back(exec);
    OK(cuGraphDestroy(graph));
  }
  for (const CUgraphExec each : execs) OK(cuGraphLaunch(each, stream));
  EXPECT_EQ(word(data), 9841U);  // nine steps: (3^9 - 1) / 2
  for (const CUgraphExec each : execs) OK(cuGraphExecDestroy(each));
}

TEST_F(Graphs, AKernelEndsALoop) {
  CUgraphConditionalHandle handle = 0;
  OK(cuGraphConditionalHandleCreate(&handle, graph, context, 1, CU_GRAPH_COND_ASSIGN_DEFAULT));
  const CUgraph body = *add_conditional(handle, CU_GRAPH_COND_TYPE_WHILE, 1);
  OK(cuStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(launch("count", stream, data, 10, handle));
  OK(cuStreamEndCapture(stream, nullptr));
  instantiate();
  EXPECT_EQ(run(), 10U);
  EXPECT_EQ(run(), 10U);
}

TEST_F(Graphs, AConditionChoosesABody) {
  struct Case {
    CUgraphConditionalNodeType type;
    unsigned bodies, value, result;  // body i gives i + 1
  };
  for (const Case& row :
       {Case{CU_GRAPH_COND_TYPE_IF, 1, 7, 1}, Case{CU_GRAPH_COND_TYPE_IF, 1, 0, 0},
        Case{CU_GRAPH_COND_TYPE_IF, 2, 0, 2}, Case{CU_GRAPH_COND_TYPE_SWITCH, 3, 2, 3},
        Case{CU_GRAPH_COND_TYPE_SWITCH, 3, 3, 0}}) {
    CUgraphConditionalHandle handle = 0;
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphConditionalHandleCreate(&handle, graph, context, row.value,
                                      CU_GRAPH_COND_ASSIGN_DEFAULT));
    const CUgraph* bodies = add_conditional(handle, row.type, row.bodies);
    for (unsigned i = 0; i < row.bodies; ++i) add_affine(bodies[i], i + 1);
    instantiate();
    EXPECT_EQ(run(), row.result);
  }
}

TEST_F(Graphs, AUserObjectOutlivesThePendingLaunch) {
  const Flag go;
  const Flag destroyed;
  CUuserObject object = nullptr;
  OK(cuUserObjectCreate(
      &object, destroyed.operator->(),
      [](void* n) { ++*static_cast<std::atomic<std::uint32_t>*>(n); }, 1,
      CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  OK(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
  instantiate();
  OK(cuStreamWaitValue32_v2(stream, go.address(), 1, 0));
  OK(cuGraphLaunch(exec, stream));
  OK(cuGraphDestroy(graph));
  OK(cuGraphExecDestroy(exec));
  EXPECT_EQ(destroyed->load(), 0U);
  go->store(1);
  OK(cuStreamSynchronize(stream));
  destroyed.await(1);
}

TEST_F(Graphs, AUserObjectIsDestroyedOnAnotherThread) {
  std::atomic<std::thread::id> destroyer;
  CUuserObject object = nullptr;
  const CUhostFn note = [](void* id) {
    *static_cast<std::atomic<std::thread::id>*>(id) = std::this_thread::get_id();
  };
  OK(cuUserObjectCreate(&object, &destroyer, note, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  OK(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
  OK(cuGraphDestroy(graph));
  while (destroyer.load() == std::thread::id()) std::this_thread::yield();
  EXPECT_NE(destroyer.load(), std::this_thread::get_id());
}

TEST_F(Graphs, AGraphCannotBeLaunchedOnceItsContextIsReset) {
  const std::function<CUresult()> nodes[] = {
      [&] { return launch("affine", stream, data, 1); },
      [&] { return cuMemsetD32Async(data, 1, 1, stream); },
      [&] { return cuMemcpyAsync(data, data + 4, 4, stream); },
      [&] { return cuStreamWriteValue32_v2(stream, data, 1, 0); },
      [&] { return cuEventRecordWithFlags(new_event(), stream, CU_EVENT_RECORD_EXTERNAL); }};
  for (const auto& node : nodes) {
    CUcontext primary = nullptr;
    OK(cuDevicePrimaryCtxRetain(&primary, 0));
    OK(cuCtxPushCurrent_v2(primary));
    OK(cuModuleLoadData(&module, kKernels));
    data = upload({0, 1});
    stream = new_stream();
    begin();
    OK(node());
    OK(cuStreamEndCapture(stream, &graph));
    instantiate();
    OK(cuDevicePrimaryCtxReset_v2(0));
    OK(cuDevicePrimaryCtxRetain(&primary, 0));
    const CUdeviceptr fresh = upload({0, 1});
    FAILS(CONTEXT_IS_DESTROYED, cuGraphLaunch(exec, nullptr));
    EXPECT_EQ(word(fresh), 0U);
    OK(cuGraphExecDestroy(exec));
    OK(cuGraphDestroy(graph));
    OK(cuCtxPopCurrent_v2(nullptr));
    for (int i = 0; i < 2; ++i) OK(cuDevicePrimaryCtxRelease_v2(0));
  }
}

TEST_F(Graphs, ANodeDoesNotKeepMemoryThatIsFreed) {
  const auto free_bytes = [] {
    std::size_t bytes = 0;
    OK(cuMemGetInfo_v2(&bytes, nullptr));
    return bytes;
  };
  const std::size_t before = free_bytes();
  CUdeviceptr block = 0;
  OK(cuMemAlloc_v2(&block, 1 << 20));
  begin();
  OK(cuMemsetD32Async(block, 6, 1, stream));
  OK(cuStreamWaitValue32_v2(stream, block, 6, 0));
  OK(cuMemcpyAsync(data, block, 4, stream));
  OK(cuStreamEndCapture(stream, &graph));
  instantiate();
  EXPECT_EQ(run(), 6U);
  OK(cuMemFree_v2(block));
  EXPECT_EQ(free_bytes(), before);
  FAILS(INVALID_VALUE, cuGraphLaunch(exec, stream));
}

TEST_F(Graphs, FillCopyAndHostNodesGiveBackAndChangeTheirParameters) {
  const Flag pinned;
  CUDA_MEMSET_NODE_PARAMS fill{data, 0, 5, 4, 1, 1};
  CUDA_MEMCPY3D copy{.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                     .srcDevice = data,
                     .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                     .dstDevice = pinned.address(),
                     .WidthInBytes = 4,
                     .Height = 1,
                     .Depth = 1};
  CUDA_HOST_NODE_PARAMS host{[](void* word) { *static_cast<unsigned*>(word) += 100; },
                             pinned.operator->()};
  CUgraphNode nodes[3] = {};
  OK(cuGraphAddMemsetNode(&nodes[0], graph, nullptr, 0, &fill, context));
  OK(cuGraphAddMemcpyNode(&nodes[1], graph, &nodes[0], 1, &copy, context));
  OK(cuGraphAddHostNode(&nodes[2], graph, &nodes[1], 1, &host));
  const auto result = [&] {
    run();
    return pinned->load();
  };
  instantiate();
  EXPECT_EQ(result(), 105U);

  FAILS(INVALID_VALUE, cuGraphMemsetNodeGetParams(nodes[1], &fill));
  std::tie(fill, copy, host) = std::tuple<decltype(fill), decltype(copy), decltype(host)>();
  OK(cuGraphMemsetNodeGetParams(nodes[0], &fill));
  OK(cuGraphMemcpyNodeGetParams(nodes[1], &copy));
  OK(cuGraphHostNodeGetParams(nodes[2], &host));
  fill.value = 6;
  OK(cuGraphMemsetNodeSetParams(nodes[0], &fill));
  EXPECT_EQ(result(), 105U);
  OK(cuGraphExecMemsetNodeSetParams(exec, nodes[0], &fill, context));
  EXPECT_EQ(result(), 106U);
  copy.srcDevice = upload({7});
  OK(cuGraphExecMemcpyNodeSetParams(exec, nodes[1], &copy, context));
  EXPECT_EQ(result(), 107U);
  host.fn = [](void* word) { *static_cast<unsigned*>(word) *= 2; };
  OK(cuGraphExecHostNodeSetParams(exec, nodes[2], &host));
  EXPECT_EQ(result(), 14U);
  instantiate();
  EXPECT_EQ(result(), 106U);
}

TEST_F(Graphs, TheShapeReadsBackAndCanBeRewired) {
  using Nodes = std::vector<CUgraphNode>;
  const CUgraphNode a = add_affine(graph, 1), b = add_affine(graph, 2, {a});
  const CUgraphNode c = add_affine(graph, 3, {a, b});
  const auto list = [](auto get, auto subject) {
    Nodes nodes(4, reinterpret_cast<CUgraphNode>(1));
    std::size_t count = nodes.size();
    OK(get(subject, nodes.data(), &count));
    EXPECT_EQ(nodes[count], nullptr);
    nodes.resize(count);
    return nodes;
  };
  EXPECT_EQ(list(cuGraphGetRootNodes, graph), Nodes{a});
  EXPECT_EQ(list(cuGraphNodeGetDependencies, c), (Nodes{a, b}));
  EXPECT_EQ(list(cuGraphNodeGetDependentNodes, a), (Nodes{b, c}));
  const CUgraphNode from[] = {a, c}, to[] = {b, a};
  FAILS(INVALID_VALUE, cuGraphRemoveDependencies(graph, from, to, 2));
  std::size_t edges = 0;
  OK(cuGraphGetEdges(graph, nullptr, nullptr, &edges));
  EXPECT_EQ(edges, 3U);
  OK(cuGraphRemoveDependencies(graph, &a, &b, 1));
  OK(cuGraphAddDependencies(graph, &b, &a, 1));

  CUgraphNode twin = nullptr;
  OK(cuGraphClone(&graph, graph));
  OK(cuGraphNodeFindInClone(&twin, b, graph));
  EXPECT_EQ(list(cuGraphGetRootNodes, graph), Nodes{twin});
  instantiate();
  EXPECT_EQ(run(), (((2U * 3) + 1) * 3) + 3);
}

TEST_F(Graphs, ANodeCanBeAddedByHandDuringACapture) {
  begin();
  OK(launch("affine", stream, data, 1));
  CUstreamCaptureStatus status{};
  const CUgraphNode* last = nullptr;
  std::size_t count = 0;
  OK(cuStreamGetCaptureInfo_v2(stream, &status, nullptr, &graph, &last, &count));
  EXPECT_EQ(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
  CUgraphNode added = add_affine(graph, 2, {last, last + count});
  OK(cuStreamUpdateCaptureDependencies(stream, &added, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES));
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  OK(cuThreadExchangeStreamCaptureMode(&mode));
  CUdeviceptr allowed = 0;
  OK(cuMemAlloc_v2(&allowed, 4));
  OK(cuThreadExchangeStreamCaptureMode(&mode));
  OK(launch("affine", stream, data, 3));
  OK(cuStreamEndCapture(stream, &graph));
  OK(cuGraphGetEdges(graph, nullptr, nullptr, &count));
  EXPECT_EQ(count, 2U);
  instantiate();
  EXPECT_EQ(run(), (((1U * 3) + 2) * 3) + 3);
}

TEST_F(Graphs, ABranchThatWaitsDoesNotHoldUpTheOneThatEndsTheWait) {
  const CUdeviceptr flag = upload({0});
  CUgraphNode write = nullptr;
  add_affine(graph, 1, {add_wait(graph, flag)});
  const CUgraphNode first = add_affine(graph, 2);
  const CUDA_MEMSET_NODE_PARAMS fill{flag, 0, 1, 4, 1, 1};
  OK(cuGraphAddMemsetNode(&write, graph, &first, 1, &fill, context));
  instantiate();
  EXPECT_EQ(run(), 7U);
}

TEST_F(Graphs, NorDoesAChildThatWaits) {
  const CUdeviceptr flag = upload({0});
  CUgraph child = nullptr;
  CUgraphNode waiting = nullptr, write = nullptr;
  OK(cuGraphCreate(&child, 0));
  add_affine(child, 1, {add_wait(child, flag)});
  OK(cuGraphAddChildGraphNode(&waiting, graph, nullptr, 0, child));
  const CUgraphNode first = add_affine(graph, 2);
  const CUDA_MEMSET_NODE_PARAMS fill{flag, 0, 1, 4, 1, 1};
  OK(cuGraphAddMemsetNode(&write, graph, &first, 1, &fill, context));
  instantiate();
  EXPECT_EQ(run(), 7U);
}

}  // namespace
}  // namespace heddle::test
