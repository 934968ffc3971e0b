#include "core/graph_exec.h"

#include <algorithm>
#include <queue>

#include "core/graph_memory.h"
#include "core/monitor.h"
#include "core/work.h"

namespace heddle::core {
namespace {

using Cause = GraphExec::Refusal::Cause;

class Branch final : public Work {
 public:
  Branch(const Action& action, std::vector<WorkPtr> bodies)
      : condition_(action.condition), branching_(action.branching), bodies_(std::move(bodies)) {}

  Status run(exec::Workers& workers) const override {
    if (branching_ == Branching::loop) {
      while (condition_->value != 0) {
        HEDDLE_CHECK(workers.health());
        workers.allow_pause();
        HEDDLE_CHECK(bodies_[0]->run(workers));
      }
      return {};
    }
    const std::uint32_t value = condition_->value;
    const std::size_t chosen = branching_ == Branching::choice ? value : value != 0 ? 0 : 1;
    return chosen < bodies_.size() ? bodies_[chosen]->run(workers) : Status();
  }

 private:
  const std::shared_ptr<const Condition> condition_;
  const Branching branching_;
  const std::vector<WorkPtr> bodies_;
};

bool may_wait(const Action& action) {
  for (const auto& body : action.bodies)
    for (const auto& [id, node] : body->nodes())
      if (may_wait(node->action)) return true;
  return action.waits;
}

}  // namespace

Result<GraphExec::Plan> GraphExec::plan(const Graph& graph, Refusal& refusal) {
  Plan made{{}, {}, graph.conditions(), graph.shares()};
  std::unordered_map<const Node*, std::size_t> positions;
  std::vector<const Node*> nodes;
  for (const auto& [id, node] : graph.nodes()) {
    positions[node.get()] = nodes.size();
    nodes.push_back(node.get());
  }

  std::vector<std::size_t> missing;
  // Nodes run one at a time, so one that may wait for another's work goes as late as it can.
  using Rank = std::pair<bool, std::size_t>;
  std::priority_queue<Rank, std::vector<Rank>, std::greater<>> ready;
  const auto offer = [&](std::size_t at) { ready.emplace(may_wait(nodes[at]->action), at); };
  for (const Node* node : nodes) {
    if (node->dependencies.empty()) offer(made.steps.size());
    missing.push_back(node->dependencies.size());
    Step& step = made.steps.emplace_back(Step{node->id, node->handle(), node->action});
    for (const Node::Edge& edge : node->dependencies) step.after.push_back(positions[edge.other]);
    std::ranges::sort(step.after);
    for (const auto& body : std::exchange(step.action.bodies, {})) {
      HEDDLE_TRY(Plan inner, plan(*body, refusal));
      step.bodies.push_back(std::move(inner));
    }
    if (node->action.kind != NodeKind::conditional) continue;
    std::vector<Action> inside;
    for (const Plan& body : step.bodies) flatten(body, inside);
    if (std::ranges::any_of(inside, [](const Action& each) { return !each.work; })) {
      refusal = {Cause::not_supported, node->handle()};
      return Error{Errc::not_supported, "a conditional body cannot hold event or memory nodes"};
    }
  }
  while (!ready.empty()) {
    made.order.push_back(ready.top().second);
    ready.pop();
    for (const Node::Edge& edge : nodes[made.order.back()]->dependents)
      if (const std::size_t next = positions[edge.other]; --missing[next] == 0) offer(next);
  }
  if (made.order.size() != nodes.size()) {
    const auto stuck = std::ranges::find_if(missing, [](std::size_t count) { return count != 0; });
    refusal = {Cause::topology, nodes[static_cast<std::size_t>(stuck - missing.begin())]->handle()};
    return Error{Errc::invalid_value, "the graph's dependencies form a cycle"};
  }
  if (!std::ranges::all_of(made.conditions, [](const auto& each) { return each->has_node; })) {
    refusal = {Cause::other, 0, true};
    return Error{Errc::invalid_value, "a conditional handle of the graph has no conditional node"};
  }
  return made;
}

Result<std::shared_ptr<GraphExec>> GraphExec::make(Graph& graph, std::uint64_t flags,
                                                   bool auto_free, Refusal& refusal) {
  if (graph.unique() && lookup<GraphExec>(graph.only_exec))
    return Error{Errc::not_supported,
                 "a graph with allocation, free or conditional nodes has one executable at a time; "
                 "destroy the other first"};
  HEDDLE_TRY(Plan made, plan(graph, refusal));
  auto exec = create<GraphExec>(kNoContext, flags, auto_free);
  exec->plan_ = std::move(made);
  exec->index(exec->plan_);
  graph.only_exec = exec->handle();
  return exec;
}

void GraphExec::index(Plan& plan) {
  for (Step& each : plan.steps) {
    steps_[each.node_id] = &each;
    for (Plan& body : each.bodies) index(body);
  }
}

// Nodes are paired in the order of their making. The new steps answer to the old nodes' handles.
Status GraphExec::inherit(const Plan& old, Plan& fresh, Refusal& refusal) {
  // Programs try an update and instantiate afresh if it fails, so there is nothing to report.
  const auto refuse = [&](Cause cause, Handle node) {
    refusal = {cause, node};
    return Error{Errc::graph_exec_update_failure, {}};
  };
  if (old.steps.size() != fresh.steps.size()) return refuse(Cause::topology, 0);
  for (std::size_t i = 0; i < old.steps.size(); ++i) {
    const Step& before = old.steps[i];
    Step& after = fresh.steps[i];
    if (before.after != after.after) return refuse(Cause::topology, after.node);
    if (before.action.kind != after.action.kind) return refuse(Cause::node_kind, after.node);
    if (before.bodies.size() != after.bodies.size() ||
        before.action.branching != after.action.branching)
      return refuse(Cause::parameters, after.node);
    for (std::size_t body = 0; body < before.bodies.size(); ++body)
      HEDDLE_CHECK(inherit(before.bodies[body], after.bodies[body], refusal));
    after.node_id = before.node_id;
    after.enabled = before.enabled;
  }
  return {};
}

Status GraphExec::update(const Graph& graph, Refusal& refusal) {
  HEDDLE_TRY(Plan fresh, plan(graph, refusal));
  HEDDLE_CHECK(inherit(plan_, fresh, refusal));
  plan_ = std::move(fresh);
  index(plan_);
  script_.reset();
  return {};
}

Result<GraphExec::Step*> GraphExec::step(const Node& node) {
  const auto found = steps_.find(node.id);
  if (found == steps_.end())
    return Error{Errc::invalid_value, "the node was not in the graph when it was instantiated"};
  return found->second;
}

Result<const Action*> GraphExec::action(const Node& node) {
  HEDDLE_TRY(const Step* found, step(node));
  return &found->action;
}

Status GraphExec::set_action(const Node& node, const Action& action) {
  HEDDLE_TRY(Step* const found, step(node));
  if (action.kind == NodeKind::child) {
    Refusal refusal;
    HEDDLE_TRY(Plan fresh, plan(*action.bodies[0], refusal));
    if (!inherit(found->bodies[0], fresh, refusal))
      return Error{Errc::invalid_value, "the new child graph differs in shape from the old one"};
    found->bodies[0] = std::move(fresh);
    index(found->bodies[0]);
  } else {
    found->action = action;
  }
  script_.reset();
  return {};
}

Result<GraphExec::Step*> GraphExec::switchable(const Node& node) {
  const NodeKind kind = node.action.kind;
  if (kind != NodeKind::kernel && kind != NodeKind::copy && kind != NodeKind::fill)
    return fail(Errc::invalid_value, "{} nodes cannot be switched off", name_of(kind));
  return step(node);
}

Status GraphExec::set_enabled(const Node& node, bool enabled) {
  HEDDLE_TRY(Step* const found, switchable(node));
  found->enabled = enabled;
  script_.reset();
  return {};
}

Result<bool> GraphExec::enabled(const Node& node) {
  HEDDLE_TRY(const Step* found, switchable(node));
  return found->enabled;
}

void GraphExec::flatten(const Plan& plan, std::vector<Action>& actions,
                        std::vector<std::size_t>* starts) {
  for (const std::size_t position : plan.order) {
    if (starts != nullptr) starts->push_back(actions.size());
    const Step& each = plan.steps[position];
    if (!each.enabled || each.action.kind == NodeKind::empty) continue;
    if (each.action.kind == NodeKind::child) {
      flatten(each.bodies[0], actions);
      continue;
    }
    actions.push_back(each.action);
    if (each.action.kind != NodeKind::conditional) continue;
    std::vector<WorkPtr> bodies;
    for (const Plan& body : each.bodies) {
      std::vector<Action> inside;
      flatten(body, inside);
      std::vector<WorkPtr> work;
      for (Action& action : inside) {
        work.push_back(std::move(action.work));
        std::ranges::move(action.needs, std::back_inserter(actions.back().needs));
      }
      bodies.push_back(make_sequence(std::move(work)));
    }
    actions.back().work = std::make_shared<Branch>(each.action, std::move(bodies));
  }
}

void GraphExec::show_monitor(std::vector<Action>& actions, std::vector<std::size_t> starts) const {
  starts.push_back(actions.size());
  std::vector<std::size_t> turns(plan_.steps.size());
  std::vector<Monitor::GraphNode> nodes(plan_.order.size());
  for (std::size_t turn = 0; turn < nodes.size(); ++turn) {
    turns[plan_.order[turn]] = turn;
    for (const std::size_t earlier : plan_.steps[plan_.order[turn]].after)
      nodes[turn].after.push_back(turns[earlier]);
    for (std::size_t i = starts[turn]; i < starts[turn + 1]; ++i)
      if (actions[i].work) nodes[turn].work.push_back(&actions[i].work);
  }
  monitor()->plan_graph(nodes);
}

// Resets the conditions, and holds the user objects, of the whole tree of graphs.
WorkPtr GraphExec::start_of(const Plan& plan) {
  Plan all;
  for (std::vector<const Plan*> left{&plan}; !left.empty();) {
    const Plan& each = *left.back();
    left.pop_back();
    all.conditions.insert(all.conditions.end(), each.conditions.begin(), each.conditions.end());
    all.shares.insert(all.shares.end(), each.shares.begin(), each.shares.end());
    for (const Step& step : each.steps)
      for (const Plan& body : step.bodies) left.push_back(&body);
  }
  return make_step([all = std::move(all)] {
    for (const auto& condition : all.conditions)
      if (condition->at_launch) condition->value = *condition->at_launch;
    return Status();
  });
}

std::shared_ptr<const GraphExec::Script> GraphExec::script() {
  if (script_) return script_;
  std::vector<Action> actions;
  std::vector<std::size_t> starts;
  flatten(plan_, actions, &starts);
  if (monitor() != nullptr) show_monitor(actions, std::move(starts));
  auto made = std::make_shared<Script>();
  const WorkPtr start = start_of(plan_);
  std::vector<WorkPtr> stretch{start};
  for (Action& action : actions) {
    std::ranges::move(std::exchange(action.needs, {}), std::back_inserter(made->needs));
    if (action.memory) {
      made->memory.push_back(std::move(action));
    } else if (action.event) {
      made->stretches.push_back({.work = make_sequence(std::exchange(stretch, {}))});
      made->stretches.push_back(std::move(action));
    } else {
      stretch.push_back(std::move(action.work));
    }
  }
  if (!made->stretches.empty()) stretch.push_back(make_holder(start));
  made->stretches.push_back({.work = make_sequence(std::move(stretch))});
  return script_ = std::move(made);
}

Kept GraphExec::uses_of(const Script& script) {
  Kept uses;
  for (const Action& action : script.memory) uses.push_back(GraphMemory::of(*action.memory).use());
  return uses;
}

Status GraphExec::upload() {
  const Kept in_use = uses_of(*script());
  for (const Action& action : script()->memory)
    if (action.kind == NodeKind::allocate) HEDDLE_CHECK(GraphMemory::of(*action.memory).back());
  return {};
}

Status GraphExec::claim_memory(const Script& script) const {
  std::unordered_map<GraphMemory*, bool> live;
  for (const Action& action : script.memory) {
    GraphMemory& memory = GraphMemory::of(*action.memory);
    const bool allocates = action.kind == NodeKind::allocate;
    const bool was_live =
        std::exchange(live.try_emplace(&memory, memory.live()).first->second, allocates);
    if (allocates && was_live && !auto_free_)
      return fail(Errc::invalid_value,
                  "the graph's allocation at {} is live from its last launch; free it first, or "
                  "instantiate with AUTO_FREE_ON_LAUNCH",
                  static_cast<void*>(action.memory->data));
    if (!allocates && !was_live)
      return fail(Errc::invalid_value, "the graph frees {}, which is not allocated",
                  static_cast<void*>(action.memory->data));
    if (allocates) HEDDLE_CHECK(memory.back());
  }
  for (const auto& [memory, stays] : live) stays ? memory->allocate() : memory->free();
  return {};
}

Status GraphExec::launch(Stream& stream) {
  std::unique_lock lock(graph_mutex());
  const std::shared_ptr<const Script> current = script();
  Kept in_use = uses_of(*current);
  HEDDLE_CHECK(gather(current->needs, in_use));
  Status claimed = claim_memory(*current);
  if (!claimed && claimed.error().code == Errc::out_of_memory) {
    // Graphs that were launched earlier may be about to finish with theirs.
    lock.unlock();
    HEDDLE_CHECK(stream.drain());
    lock.lock();
    claimed = claim_memory(*current);
  }
  if (!claimed) return claimed.error();
  lock.unlock();

  const std::scoped_lock one_at_a_time(launch_mutex_);
  stream.wait_for(std::move(last_launch_));
  for (const Action& stretch : current->stretches) {
    if (stretch.kind == NodeKind::record_event)
      stretch.event->record(stream);
    else if (stretch.kind == NodeKind::wait_event)
      stretch.event->hold_back(stream);
    else
      last_launch_ = stream.submit(stretch.work);
  }
  if (!in_use.empty()) stream.submit(make_holder(std::make_shared<Kept>(std::move(in_use))));
  return {};
}

}  // namespace heddle::core
