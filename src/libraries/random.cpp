// cuRAND's host API.
#include <algorithm>

#include "api/cuda.h"
#include "base/os/memory.h"
#include "libraries/objects.h"

namespace heddle::libraries {
namespace {

using math::Random;
using Engine = Random::Engine;
using Law = Random::Law;

constexpr Errc kTypeError = own_status(103), kLengthNotMultiple = own_status(105);

struct Generator : Handle {
  static constexpr const char* kNoun = "generator";

  Random next;
  bool is_on_host = false;
  std::uint64_t seeded_in = 0;  // the capture whose graph alone makes the states
  std::unique_ptr<std::byte[]> host_states;
};

// As NVIDIA documents the orderings.
Int sequences_of(Engine engine, bool is_legacy) {
  return engine == Engine::philox ? 65536 : engine == Engine::mrg && !is_legacy ? 81920 : 4096;
}

Status draw_on_host(const Random& call) { return run_on_host(&call, sizeof call); }

Result<std::shared_ptr<Generator>> generator_of(const Args& args, bool is_quasi) {
  HEDDLE_TRY(auto generator, find<Generator>(args.handle));
  if (generator->next.is_quasi() == is_quasi) return generator;
  return fail(kTypeError, "this call is for {}random generators", is_quasi ? "quasi" : "pseudo");
}

// The direction numbers, or with Law::bits the first point. The table has room for NVIDIA's 20,000
// dimensions, so that reading one that we lack faults.
Result<Word> make_table(Engine engine, Law law, Type type) {
  constexpr std::size_t kDimensions = 20000;
  const Int each = law == Law::directions ? 8 * bytes_of(type) : 1;
  const std::size_t used = Random::kMaxDimensions * each * bytes_of(type);
  const std::size_t pages = (used + os::page_size() - 1) / os::page_size() * os::page_size();
  HEDDLE_TRY(auto range, os::Reservation::make(pages + (kDimensions * each * bytes_of(type))));
  HEDDLE_CHECK(range.commit(0, pages));
  std::byte* const table = (new os::Reservation(std::move(range)))->data() + pages - used;
  HEDDLE_CHECK(draw_on_host({.engine = engine,
                             .law = law,
                             .type = type,
                             .sequences = Random::kMaxDimensions,
                             .count = Random::kMaxDimensions * each,
                             .output = table}));
  return reinterpret_cast<Word>(table);
}

Status give_table(const Args& args, bool is_scrambled, Law law) {
  const int place = (args.type == Type::u64 ? 2 : 0) + (is_scrambled ? 1 : 0);
  static std::mutex mutex;
  static Word tables[4][2];
  const std::scoped_lock lock(mutex);
  Word& table = tables[place][law == Law::directions];
  if (table == 0) {
    const auto engine = static_cast<Engine>(static_cast<int>(Engine::sobol32) + place);
    HEDDLE_TRY(table, make_table(engine, law, args.type));
  }
  return args.give({table});
}

}  // namespace

Status create_generator(Args& args) {
  const Int kind = args.value == 100 || args.value == 200 ? args.value + 1 : args.value;
  constexpr Int kKinds[] = {101, 121, 141, 142, 161, 201, 202, 203, 204};
  if (std::ranges::count(kKinds, kind) == 0)
    return fail(kTypeError, "there is no generator of type {}", kind);
  auto generator = std::make_shared<Generator>();
  Random& next = generator->next;
  next.engine = static_cast<Engine>(kind);
  generator->is_on_host = args.option != 0;
  if (next.is_quasi()) return publish(args, std::move(generator));
  next.sequences = sequences_of(next.engine, false);
  if (generator->is_on_host) {
    generator->host_states = std::make_unique_for_overwrite<std::byte[]>(next.state_bytes());
    next.states = reinterpret_cast<Random::State*>(generator->host_states.get());
  } else {
    HEDDLE_TRY(std::byte* const states, generator->scratch.reserve(next.state_bytes()));
    next.states = reinterpret_cast<Random::State*>(states);
  }
  return publish(args, std::move(generator));
}

Status set_seed(Args& args) {
  HEDDLE_TRY(const auto generator, generator_of(args, false));
  generator->next.seed = args.number;
  if (generator->next.is_twister()) generator->next.position = 0;
  generator->next.restarts = 1;
  return {};
}

Status set_offset(Args& args) {
  HEDDLE_TRY(const auto generator, find<Generator>(args.handle));
  if (generator->next.is_twister()) return Error{kTypeError, "a Mersenne twister takes no offset"};
  generator->next.position = args.number;
  generator->next.restarts = 1;
  return {};
}

Status set_ordering(Args& args) {
  constexpr Int kBest = 100, kSeeded = 102, kLegacy = 103, kDynamic = 104, kQuasi = 201;
  HEDDLE_TRY(const auto generator, find<Generator>(args.handle));
  Random& next = generator->next;
  if (next.is_quasi()) return check_range("the ordering", args.value, kQuasi, kQuasi);
  HEDDLE_CHECK(check_range("the ordering", args.value, kBest, kDynamic));
  if (args.value == kSeeded)
    return Error{Errc::invalid_value, "the seeded ordering is not provided; use the default"};
  next.sequences = sequences_of(next.engine, args.value == kLegacy);
  next.restarts = 1;
  return {};
}

Status set_dimensions(Args& args) {
  HEDDLE_TRY(const auto generator, generator_of(args, true));
  HEDDLE_CHECK(check_range("num_dimensions", args.value, 1, Random::kMaxDimensions));
  generator->next.sequences = args.value;
  return {};
}

// The row's `option` is the law.
Status generate(Args& args) {
  HEDDLE_TRY(const auto generator, find<Generator>(args.handle));
  Random call = generator->next;
  call.law = static_cast<Law>(args.option);
  call.type = args.type;
  call.count = args.n;
  call.mean = args.mean;
  call.deviation = args.deviation;
  call.output = args.x.data;
  HEDDLE_CHECK(check_range("the count", call.count, 0));
  if (call.law == Law::bits && args.takes(&args.n) &&
      call.has_64_bits() != (call.type == Type::u64))
    return Error{kTypeError, "only a 64-bit Sobol generator gives 64 bits, and it gives no fewer"};
  if (call.law == Law::poisson && !(call.mean > 0 && call.mean <= 400000))
    return Error{Errc::invalid_value, "lambda must be above 0, and at most 400,000"};
  const Int unit = call.is_quasi() ? call.sequences : call.makes_pairs() ? 2 : 1;
  if (call.count % unit != 0)
    return fail(kLengthNotMultiple, "the count must be a multiple of {}", unit);
  if (call.count != 0 && call.output == nullptr)
    return Error{Errc::invalid_value, "the output is null"};
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  std::uint64_t capture = 0;
  if (!generator->is_on_host) {
    HEDDLE_CHECK(need_context());
    HEDDLE_CHECK(driver(cuStreamGetCaptureInfo_v2(generator->stream, &status, &capture, nullptr,
                                                  nullptr, nullptr)));
  }
  if (status == CU_STREAM_CAPTURE_STATUS_NONE) capture = 0;
  if (generator->seeded_in != 0 && generator->seeded_in != capture) call.restarts = 1;
  call.ends_turn = capture != 0 && call.engine == Engine::philox ? 1 : 0;
  HEDDLE_CHECK(generator->is_on_host ? draw_on_host(call) : launch(args, generator->stream, call));
  if (call.restarts != 0) generator->seeded_in = capture;
  generator->next.position += call.count / unit;
  if (call.ends_turn != 0) generator->next.position += -generator->next.position % 4;
  generator->next.restarts = 0;
  return {};
}

Status get_directions(Args& args) {
  const Int plain = args.type == Type::u64 ? 103 : 101;
  HEDDLE_CHECK(check_range("the set", args.value, plain, plain + 1));
  return give_table(args, args.value != plain, Law::directions);
}

Status get_scramble_constants(Args& args) { return give_table(args, true, Law::bits); }

}  // namespace heddle::libraries
