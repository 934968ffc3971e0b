// Where the lanes of an Access go.
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/PatternMatch.h>

#include <algorithm>
#include <bit>
#include <set>

#include "abi/block.h"
#include "base/architecture.h"
#include "jit/memory.h"

namespace heddle::jit {
namespace {

using ir::Space;

// As LLVM numbers them. Rows of a tile often share a set of the nearest cache.
constexpr unsigned kNearestCache = 3, kSecondCache = 2;

Alias alias_of(Space space) {
  switch (space) {
    case Space::global: return Alias::global;
    case Space::shared: return Alias::shared;
    case Space::local: return Alias::local;
    default: return Alias::any;
  }
}

}  // namespace

Access::Access(Vectors& b, const ir::Instr& instr, ir::Type element, const Lanes& address,
               Native mask, bool from_data, unsigned row)
    : b_(b),
      instr_(instr),
      address_(address),
      mask_(mask),
      possible_(b.possible_lanes(mask)),
      from_data_(from_data),
      row_(row),
      is_private_(address.type == ir::Type::i32),
      alias_(alias_of(instr.space)),
      element_(b.scalar_type(element)),
      offset_(instr.imm),
      bytes_(ir::bytes_of(element)),
      count_(instr.op == ir::Op::store ? static_cast<unsigned>(instr.args.size()) - 1
                                       : instr.count) {}

llvm::Type* Access::record_type() const {
  return count_ == 1 ? element_ : llvm::FixedVectorType::get(element_, count_);
}

bool Access::has_masked_moves() const {
  return b_.target.avx512 || (b_.target.avx2 && bytes_ >= 4);
}
bool Access::can_gather() const { return b_.target.avx2 && count_ == 1; }

Native Access::pointer(Native address) {
  Native start = is_private_ ? b_.CreatePtrAdd(b_.window(instr_.space),
                                               b_.CreateSExt(address, b_.getInt64Ty()))
                             : b_.CreateIntToPtr(address, b_.getPtrTy());
  return b_.offset(start, offset_);
}

// Another thread may rely on seeing all elements of a strong access change at once. On Arm, only an
// atomic move of an integer ensures that. Null if a plain move will do.
llvm::Type* Access::atomic_record() const {
  const bool is_needed = kIsArm && instr_.order != ir::Order::weak && !is_private_ && count_ > 1;
  return is_needed && bytes_ * count_ <= 16 ? b_.getIntNTy(8 * bytes_ * count_) : nullptr;
}

Native Access::read(llvm::Type* type, Native pointer) {
  if (llvm::Type* whole = atomic_record()) {
    auto* load = llvm::cast<llvm::LoadInst>(b_.load(whole, pointer, alias_, bytes_ * count_));
    load->setAtomic(llvm::AtomicOrdering::Monotonic);
    load->setVolatile(true);
    return b_.CreateBitCast(load, type);
  }
  auto* load = llvm::cast<llvm::LoadInst>(b_.load(type, pointer, alias_));
  load->setVolatile(instr_.order != ir::Order::weak);
  if (instr_.space == Space::constant)
    load->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(b_.getContext(), {}));
  return load;
}

void Access::write(Native value, Native pointer) {
  if (llvm::Type* whole = atomic_record()) {
    llvm::StoreInst* store =
        b_.CreateAlignedStore(b_.CreateBitCast(value, whole), pointer,
                              llvm::Align(whole->getIntegerBitWidth() / 8), true);
    store->setAtomic(llvm::AtomicOrdering::Monotonic);
    return b_.tag(store, alias_);
  }
  b_.tag(b_.CreateAlignedStore(value, pointer, llvm::Align(1), instr_.order != ir::Order::weak),
         alias_);
}

// Masked moves cannot be volatile, so fences also keep a strong access in its place.
//
// Programs poll a volatile flag and then read with no fence, as a GPU does not load ahead of a
// branch. x86 makes every load acquire and every store release. Arm needs a fence for that, after
// a load and before a store.
void Access::order(llvm::AtomicOrdering ordering, bool is_needed_on_arm) {
  if (instr_.order == ir::Order::weak) return;
  const bool across_cores =
      !is_private_ && (kIsArm ? is_needed_on_arm : instr_.order == ir::Order::ordered);
  b_.CreateFence(across_cores ? ordering : llvm::AtomicOrdering::AcquireRelease,
                 across_cores ? llvm::SyncScope::System : llvm::SyncScope::SingleThread);
}

// A 32-bit index halves the work of a gather, and of a test for contiguity.
Access::Indexed Access::indexed() {
  using namespace llvm::PatternMatch;
  Native rest = b_.vector_of(address_);
  if (is_private_) return {b_.offset(b_.window(instr_.space), offset_), rest, 1};
  Native base = b_.getInt64(offset_);
  std::uint64_t scale = 1;
  const auto add_to_base = [&](Native term) {
    base = b_.CreateAdd(b_.CreateMul(term, b_.getInt64(scale)), base);
  };
  for (;;) {
    Native x = nullptr;
    Native y = nullptr;
    const llvm::APInt* factor = nullptr;
    if (match(rest, m_Add(m_Value(x), m_Value(y)))) {
      if (llvm::getSplatValue(x) == nullptr) std::swap(x, y);
      if (llvm::getSplatValue(x) == nullptr) break;
      add_to_base(llvm::getSplatValue(x));
      rest = y;
    } else if (match(rest, m_Shl(m_Value(x), m_APInt(factor))) && factor->ult(8) && scale < 256) {
      scale <<= factor->getZExtValue();
      rest = x;
    } else if (match(rest, m_Mul(m_Value(x), m_APInt(factor))) && factor->ult(256) && scale < 256) {
      scale *= factor->getZExtValue();
      rest = x;
    } else {
      break;
    }
  }
  if (Native narrow = nullptr; match(rest, m_ZExtOrSExt(m_Value(narrow)))) {
    const bool is_signed = llvm::isa<llvm::SExtInst>(rest);
    rest = b_.CreateIntCast(narrow, b_.wide_type(b_.getInt32Ty()), is_signed);
    if (!is_signed && rest == narrow) {
      rest = b_.CreateXor(rest, 1U << 31);
      add_to_base(b_.getInt64(1U << 31));
    }
  }
  return {b_.CreateIntToPtr(base, b_.getPtrTy()), rest, scale};
}

Native Access::pointer_of_lane(const Indexed& address, unsigned lane) {
  Native index = b_.CreateSExt(b_.CreateExtractElement(address.index, lane), b_.getInt64Ty());
  return b_.CreatePtrAdd(address.base, b_.CreateMul(index, b_.getInt64(address.scale)));
}

// Whether each active lane is `stride` bytes further than the one before, counting from the first
// of its row.
Native Access::is_evenly_spaced(const Indexed& address, std::uint64_t stride) {
  if (address.scale == 0 || stride % address.scale != 0) return b_.getFalse();
  const std::uint64_t step = stride / address.scale;
  llvm::Type* type = address.index->getType()->getScalarType();
  Native even = b_.getTrue();
  Natives rows;
  for (unsigned lane = 0; lane < b_.width; lane += row_) {
    Native first = b_.CreateExtractElement(address.index, lane);
    rows.push_back(b_.CreateVectorSplat(row_, first));
    if (step != 0 && !is_private_ && !type->isIntegerTy(64))  // the row must not wrap
      even = b_.CreateAnd(
          b_.CreateICmpSLE(first,
                           b_.getInt32(static_cast<std::uint32_t>(0x7fffffff - (step * row_)))),
          even);
  }
  Native expected = b_.CreateAdd(b_.concatenate(rows),
                                 b_.table(type, [&](unsigned lane) { return lane % row_ * step; }));
  return b_.CreateAnd(
      b_.CreateIsNull(b_.CreateAnd(b_.mask_of(b_.CreateICmpNE(address.index, expected)), mask_)),
      even);
}

void Access::prefetch(Native previous) {
  constexpr std::uint64_t kRoundsAhead = 4, kLine = 64;
  const bool regular = address_.shape->is_regular();
  Native now =
      regular ? address_.parts[0] : b_.CreateExtractElement(address_.parts[0], std::uint64_t{0});
  Native stride = b_.CreateSub(now, b_.CreateLoad(b_.getInt64Ty(), previous));
  b_.CreateStore(now, previous);
  Native ahead = pointer(b_.CreateAdd(now, b_.CreateMul(stride, b_.getInt64(kRoundsAhead))));
  const std::uint64_t bytes =
      std::uint64_t{regular ? address_.shape->group : b_.width} * bytes_ * count_;
  for (std::uint64_t line = 0; line < bytes; line += kLine)
    fetch_line(b_.offset(ahead, line), kNearestCache);
}

void Access::fetch_line(Native pointer, unsigned level) {
  b_.CreateIntrinsic(llvm::Intrinsic::prefetch, {b_.getPtrTy()},
                     {pointer, b_.getInt32(0), b_.getInt32(level), b_.getInt32(1)});
}

void Access::prefetch_lines(Native distance) {
  const passes::Shape& shape = *address_.shape;
  if (!shape.is_regular() || b_.is_uniform(address_)) return;
  std::set<std::pair<unsigned, std::int64_t>> lines;  // by group
  std::vector<unsigned> lanes;
  for (unsigned lane = 0; lane < b_.width; ++lane)
    if ((possible_ >> lane & 1) != 0 &&
        lines.emplace(lane / shape.group, shape.step(lane, address_.type) >> 6).second)
      lanes.push_back(lane);
  // A line that serves a single lane is not worth an instruction.
  if (2 * std::ssize(lanes) > std::popcount(possible_)) return;
  for (const unsigned lane : lanes)
    fetch_line(b_.CreatePtrAdd(pointer(b_.lane_of(address_, lane)), distance), kSecondCache);
}

bool Access::is_idle(const Piece& piece) const {
  return (possible_ >> piece.first_lane << (64 - piece.at.size())) == 0;
}

// Whether a scalar access for each lane that may be active beats the pieces, or a gather.
bool Access::has_few_lanes(const Pieces& pieces) const {
  const auto lanes = static_cast<unsigned>(std::popcount(possible_));
  const unsigned cost = lanes * (llvm::isa<llvm::Constant>(mask_) ? 1 : 2);
  return lanes * 4 <= b_.width && cost <= pieces.cost;
}

// Without AVX-512's shuffles of two registers, LLVM takes records apart element by element.
bool Access::transposes() const {
  return !b_.target.avx512 && bytes_ == 4 && count_ >= 2 && count_ <= 4 && b_.width >= 4;
}

// Whether one move for each lane, and a transposition, beat the pieces.
bool Access::prefers_records(const Pieces& pieces) const {
  if (!transposes() || !address_.shape->is_regular() || instr_.order != ir::Order::weak ||
      possible_ != b_.possible_lanes(b_.full_mask()))
    return false;
  return pieces.empty() || std::ranges::any_of(pieces, [&](const Piece& piece) {
           return !piece.is_broadcast() && (count_ > 2 || piece.lane.size() > 2 * piece.at.size());
         });
}

void Access::each_possible_lane(llvm::function_ref<void(unsigned, Native, Native)> body) {
  for (unsigned lane = 0; lane < b_.width; ++lane)
    if ((possible_ >> lane & 1) != 0)
      body(lane, b_.CreateIsNotNull(b_.CreateAnd(mask_, std::uint64_t{1} << lane)),
           pointer(b_.exact_lane_of(address_, lane)));
}

// For rare paths: little code, and exact even where a guarded address wraps.
void Access::each_regular_lane(LaneBody body) {
  const passes::Shape& shape = *address_.shape;
  Native parts = b_.scratch(Vectors::kAddresses, 8 * address_.parts.size());
  for (unsigned i = 0; i < address_.parts.size(); ++i)
    b_.store(b_.CreateZExt(address_.parts[i], b_.getInt64Ty()),
             b_.offset(parts, std::uint64_t{8} * i), Alias::compiler);
  b_.for_each_lane(mask_, [&](Native lane) {
    const auto lane_of = [&](unsigned first_part, unsigned group,
                             llvm::function_ref<std::uint64_t(unsigned)> step) {
      Native part = b_.CreateAdd(b_.CreateUDiv(lane, b_.getInt32(group)), b_.getInt32(first_part));
      return b_.CreateAdd(
          b_.load(b_.getInt64Ty(), b_.CreateGEP(b_.getInt64Ty(), parts, part), Alias::compiler),
          b_.look_up(lane, step));
    };
    Native address =
        lane_of(0, shape.group, [&](unsigned each) { return shape.step(each, address_.type); });
    if (shape.is_guarded())
      address = b_.undo_wraps(address, shape.guard,
                              lane_of(b_.width / shape.group, shape.guard.group,
                                      [&](unsigned each) { return shape.guard.steps[each]; }));
    body(lane, pointer(b_.CreateTrunc(address, b_.scalar_type(address_.type))));
  });
}

void Access::each_lane(const Indexed& address, LaneBody body) {
  llvm::Type* index_type = address.index->getType()->getScalarType();
  Native indices = b_.scratch(Vectors::kAddresses, std::uint64_t{8} * b_.width);
  b_.store(address.index, indices, Alias::compiler);
  const auto visit = [&](Native lane) {
    Native wide_lane = b_.CreateZExt(lane, b_.getInt64Ty());
    Native index =
        b_.load(index_type, b_.CreateGEP(index_type, indices, wide_lane), Alias::compiler);
    Native bytes = b_.CreateMul(b_.CreateSExt(index, b_.getInt64Ty()), b_.getInt64(address.scale));
    body(wide_lane, b_.CreatePtrAdd(address.base, bytes));
  };
  const auto all = [&] { return b_.repeat(b_.width, 8, visit), Natives(); };
  const auto some = [&] { return b_.for_each_lane(mask_, visit), Natives(); };
  // Unrolling gains nothing beside a locked instruction, or where the lanes are
  // usually contiguous.
  if ((instr_.op == ir::Op::atomic && !is_private_) || (instr_.op != ir::Op::atomic && !from_data_))
    some();
  else
    b_.choose(b_.CreateICmpEQ(mask_, b_.full_mask()), false, all, some);
}

std::optional<Access::Piece> Access::describe(
    unsigned first_lane, unsigned lanes, llvm::function_ref<std::int64_t(unsigned)> step) const {
  // Reading a span whole pays while it is at most this many times what the lanes need.
  constexpr std::int64_t kMaxSparseness = 4;
  const auto bytes = static_cast<std::int64_t>(bytes_);
  const std::int64_t limit =
      std::min<std::int64_t>(kMaxSparseness * lanes * bytes * (count_ == 1 ? 1 : 2), 2048);
  std::vector<std::int64_t> distances;
  for (unsigned lane = first_lane; lane < first_lane + lanes; ++lane) {
    const auto distance = static_cast<std::int64_t>(static_cast<std::uint64_t>(step(lane)) -
                                                    static_cast<std::uint64_t>(step(first_lane)));
    if (distance % bytes != 0 || distance > limit || distance < -limit) return std::nullopt;
    distances.push_back(distance);
  }
  const std::int64_t low = *std::ranges::min_element(distances);
  const std::int64_t high = *std::ranges::max_element(distances);
  if (high - low >= limit) return std::nullopt;
  Piece piece{first_lane, low};
  piece.lane.assign(static_cast<std::size_t>(((high - low) / bytes) + count_), -1);
  for (unsigned i = 0; i < lanes; ++i) {
    piece.at.push_back(static_cast<int>((distances[i] - low) / bytes));
    for (unsigned element = 0; element < count_; ++element)
      piece.shared_elements |=
          std::exchange(piece.lane[static_cast<unsigned>(piece.at[i]) + element],
                        static_cast<int>(i)) >= 0;
  }
  return piece;
}

Access::Pieces Access::row_pieces(unsigned stride) const {
  Piece piece{0, 0};
  piece.shared_elements = stride == 0;
  for (unsigned lane = 0; lane < row_; ++lane) {
    piece.at.push_back(static_cast<int>(lane * stride));
    piece.lane.append(stride, static_cast<int>(lane));
  }
  Pieces pieces;
  for (; piece.first_lane < b_.width; piece.first_lane += row_) pieces.push_back(piece);
  return pieces;
}

// The cheapest way to cut a regular access into pieces; none if lane by lane is better.
Access::Pieces Access::regular_pieces(bool storing) const {
  // Another thread may rely on seeing all elements of a strong access change at once.
  Pieces best;
  best.cost = b_.width * (count_ + 1) / 2;  // about that of a gather
  if (!address_.shape->is_regular() || (instr_.order != ir::Order::weak && count_ > 1)) return best;
  const auto step = [&](unsigned lane) { return address_.shape->step(lane, address_.type); };
  const bool exact_mask = storing || !(Vectors::is_full(mask_) || is_private_);
  const unsigned per_register = b_.target.vector_bytes / bytes_;
  for (unsigned lanes = address_.shape->group; lanes >= 4 && lanes * 8 >= b_.width; lanes /= 2) {
    Pieces pieces;
    unsigned& cost = pieces.cost;
    for (unsigned first = 0; first < b_.width && cost < best.cost; first += lanes) {
      const std::optional<Piece> piece = describe(first, lanes, step);
      const bool repeats = piece && piece->shared_elements;
      if (!piece || (repeats && exact_mask && !piece->is_broadcast())) {
        cost = best.cost;
        break;
      }
      pieces.push_back(*piece);
      if (is_idle(*piece)) continue;
      const auto span = static_cast<unsigned>(piece->lane.size());
      const unsigned registers = (span + per_register - 1) / per_register;
      const bool in_order =
          count_ == 1 && span == lanes && !repeats && std::ranges::is_sorted(piece->at);
      // Each register of the result is shuffled together from those of the span.
      cost += piece->is_broadcast()
                  ? count_
                  : registers +
                        (in_order ? 0
                                  : std::max(registers,
                                             count_ * ((lanes + per_register - 1) / per_register)));
      if (lanes < per_register) cost += count_;  // to put the pieces together
    }
    if (cost >= best.cost) continue;
    best = std::move(pieces);
  }
  return best;
}

}  // namespace heddle::jit
