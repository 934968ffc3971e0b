// The loads and stores of an Access.
#include "jit/memory.h"

#include <llvm/Analysis/VectorUtils.h>

#include <algorithm>

#include "abi/block.h"

namespace heddle::jit {

using llvm::AtomicOrdering;

// Which elements of the span the active lanes use.
Native Access::span_mask(const Piece& piece, Native mask) {
  llvm::SmallVector<int> lanes;
  for (const int lane : piece.lane)
    lanes.push_back(lane < 0 ? -1 : static_cast<int>(piece.first_lane) + lane);
  lanes.resize(llvm::PowerOf2Ceil(lanes.size()), -1);
  return b_.predicate_of(mask, lanes);
}

Natives Access::load_piece(const Piece& piece, Native start, Native mask, bool may_overread) {
  const auto lanes = static_cast<unsigned>(piece.at.size());
  Natives elements;
  if (piece.is_broadcast()) {
    if (!may_overread && !Vectors::is_full(mask)) {
      Native own = b_.CreateTrunc(b_.CreateLShr(mask, piece.first_lane), b_.getIntNTy(lanes));
      start = b_.CreateSelect(b_.CreateIsNull(own), b_.block(), start);  // anything readable
    }
    for (unsigned i = 0; i < count_; ++i)
      elements.push_back(
          b_.CreateVectorSplat(lanes, read(element_, b_.offset(start, std::uint64_t{i} * bytes_))));
    return elements;
  }

  const auto used = static_cast<unsigned>(piece.lane.size());
  const auto padded = static_cast<unsigned>(llvm::PowerOf2Ceil(used));
  Native span = nullptr;
  if (may_overread || Vectors::is_full(mask)) {
    // Gaps between the lanes are smaller than a page, so they are readable too.
    span = read(llvm::FixedVectorType::get(element_, may_overread ? padded : used), start);
  } else {
    llvm::Type* type = llvm::FixedVectorType::get(element_, padded);
    llvm::CallInst* load = b_.CreateMaskedLoad(type, start, llvm::Align(1), span_mask(piece, mask),
                                               llvm::Constant::getNullValue(type));
    b_.tag(load, alias_);
    span = load;
  }
  llvm::SmallVector<int> at = piece.at;
  for (unsigned i = 0; i < count_; ++i) {
    const bool whole =
        llvm::ShuffleVectorInst::isIdentityMask(at, static_cast<int>(used)) && used == padded;
    elements.push_back(whole ? span : b_.CreateShuffleVector(span, at));
    for (int& each : at) ++each;
  }
  return elements;
}

void Access::store_piece(const Piece& piece, Native start, const Natives& values, Native mask,
                         bool may_overread) {
  if (piece.is_broadcast()) {
    Native own = b_.CreateAnd(
        mask, Vectors::integer(b_.mask_type(), (~std::uint64_t{0} >> (64 - piece.at.size()))
                                                   << piece.first_lane));
    const auto from_first_lane = [&] {
      Native lane = b_.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, own, b_.getTrue());
      for (unsigned i = 0; i < count_; ++i)
        write(b_.CreateExtractElement(values[i], lane),
              b_.offset(start, std::uint64_t{i} * bytes_));
      return Natives();
    };
    b_.choose(b_.CreateIsNotNull(own), false, from_first_lane, [] { return Natives(); });
    return;
  }
  const auto used = static_cast<unsigned>(piece.lane.size());
  const bool dense = std::ranges::count(piece.lane, -1) == 0;
  llvm::SmallVector<int> from(llvm::PowerOf2Ceil(used), 0);
  for (unsigned i = 0; i < used; ++i)
    if (const int lane = piece.lane[i]; lane >= 0)
      from[i] = ((static_cast<int>(i) - piece.at[static_cast<unsigned>(lane)]) *
                 static_cast<int>(b_.width)) +
                static_cast<int>(piece.first_lane) + lane;
  Native all = b_.concatenate(values);
  if (dense && Vectors::is_full(mask))
    return write(b_.CreateShuffleVector(all, llvm::ArrayRef(from).take_front(used)), start);
  Native span = b_.CreateShuffleVector(all, from);
  // Unlike a masked store, a whole one can be forwarded to the loads that follow.
  if (may_overread)
    return write(b_.CreateSelect(span_mask(piece, mask), span, read(span->getType(), start)),
                 start);
  const auto masked = [&] {
    return b_.tag(b_.CreateMaskedStore(span, start, llvm::Align(1), span_mask(piece, mask)),
                  alias_),
           Natives();
  };
  // AVX2's masked store is slow on many processors.
  Native whole = dense && !b_.target.avx512 ? b_.CreateICmpEQ(mask, b_.full_mask()) : b_.getFalse();
  b_.choose(
      whole, false,
      [&] { return store_piece(piece, start, values, b_.full_mask(), false), Natives(); }, masked);
}

Natives Access::join_pieces(const Pieces& pieces, llvm::function_ref<Natives(const Piece&)> move) {
  llvm::SmallVector<Natives, 4> by_element(instr_.op == ir::Op::load ? count_ : 0);
  for (const Piece& piece : pieces) {
    llvm::Type* type = llvm::FixedVectorType::get(element_, static_cast<unsigned>(piece.at.size()));
    const Natives elements = is_idle(piece)
                                 ? Natives(by_element.size(), llvm::Constant::getNullValue(type))
                                 : move(piece);
    for (unsigned i = 0; i < elements.size(); ++i) by_element[i].push_back(elements[i]);
  }
  Natives vectors;
  for (const Natives& parts : by_element) vectors.push_back(b_.concatenate(parts));
  return vectors;
}

Natives Access::by_rows(const Indexed& address, unsigned stride, Move move,
                        llvm::function_ref<Natives()> otherwise) {
  // A row with no active lane may point anywhere.
  const bool near = is_private_ && row_ == b_.width;
  Native even = is_evenly_spaced(address, std::uint64_t{bytes_} * stride);
  Native mask = near || has_masked_moves() || stride == 0 ? mask_ : b_.full_mask();
  if (mask != mask_) even = b_.CreateAnd(even, b_.CreateICmpEQ(mask_, mask));
  const auto directly = [&] {
    return join_pieces(row_pieces(stride), [&](const Piece& piece) {
      return move(piece, pointer_of_lane(address, piece.first_lane), mask, near);
    });
  };
  return b_.choose(even, false, directly, otherwise);
}

Natives Access::by_pieces(const Pieces& pieces, Move move,
                          llvm::function_ref<Natives()> otherwise) {
  // One lane is active, so private memory near it is mapped.
  bool near = is_private_ && address_.shape->group == b_.width;
  for (unsigned lane = 0; near && lane < b_.width; ++lane)
    near =
        std::abs(address_.shape->step(lane, address_.type)) < std::int64_t{abi::kPrivateSlack / 4};

  Native safe = b_.does_not_wrap(address_);
  Native mask = mask_;
  const auto needs_mask = [&](const Piece& piece) {
    return piece.shared_elements ? !piece.is_broadcast() : !has_masked_moves();
  };
  const bool only_when_full = !near && std::ranges::any_of(pieces, needs_mask);
  if (only_when_full) {
    mask = b_.full_mask();
    safe = b_.CreateAnd(b_.CreateICmpEQ(mask_, mask), safe);
  }
  const auto directly = [&] {
    return join_pieces(pieces, [&](const Piece& piece) {
      Native start = b_.offset(pointer(b_.lane_of(address_, piece.first_lane)),
                               static_cast<std::uint64_t>(piece.low));
      return move(piece, start, mask, near);
    });
  };
  return b_.choose(safe, !only_when_full, directly, otherwise);
}

Natives Access::load_by_lane(llvm::function_ref<void(LaneBody)> each) {
  Native buffer = b_.scratch(Vectors::kResults, std::uint64_t{b_.width} * bytes_ * count_);
  each([&](Native lane, Native at) {
    b_.store(read(record_type(), at),
             b_.CreateGEP(llvm::ArrayType::get(element_, count_), buffer, lane), Alias::compiler);
  });
  if (transposes())
    return b_.from_records(count_, [&](unsigned lane) {
      return b_.CreateFreeze(b_.load(record_type(),
                                     b_.offset(buffer, std::uint64_t{lane} * bytes_ * count_),
                                     Alias::compiler));
    });
  return deinterleave(b_.CreateFreeze(
      b_.load(llvm::FixedVectorType::get(element_, b_.width * count_), buffer, Alias::compiler)));
}

Natives Access::deinterleave(Native records) {
  Natives elements;
  for (unsigned i = 0; i < count_; ++i)
    elements.push_back(
        b_.CreateShuffleVector(records, llvm::createStrideMask(i, count_, b_.width)));
  return elements;
}

void Access::store_by_lane(const Natives& values, llvm::function_ref<void(LaneBody)> each) {
  Native buffer = b_.scratch(Vectors::kOperands, std::uint64_t{b_.width} * bytes_ * count_);
  if (transposes())
    b_.to_records(values, [&](unsigned lane, Native record) {
      b_.store(record, b_.offset(buffer, std::uint64_t{lane} * bytes_ * count_), Alias::compiler);
    });
  else
    b_.store(b_.CreateShuffleVector(b_.concatenate(values),
                                    llvm::createInterleaveMask(b_.width, count_)),
             buffer, Alias::compiler);
  each([&](Native lane, Native at) {
    Native record = b_.CreateGEP(llvm::ArrayType::get(element_, count_), buffer, lane);
    write(b_.load(record_type(), record, Alias::compiler), at);
  });
}

// Inactive lanes read something harmless, since a loop over the others would be mispredicted.
Natives Access::gather_records(Native pointers) {
  Native buffer = b_.scratch(Vectors::kAddresses, std::uint64_t{8} * b_.width);
  Native safe = b_.CreateSelect(b_.predicate_of(mask_), pointers, b_.splat(b_.block()));
  // Volatile, as taking each lane out of a register costs more than loading it.
  b_.tag(b_.CreateAlignedStore(safe, buffer, llvm::Align(64), true), Alias::compiler);
  const auto record = [&](unsigned lane) {
    return read(record_type(), b_.load(b_.getPtrTy(), b_.offset(buffer, std::uint64_t{8} * lane),
                                       Alias::compiler));
  };
  if (transposes()) return b_.from_records(count_, record);
  Natives records;
  for (unsigned lane = 0; lane < b_.width; ++lane) records.push_back(record(lane));
  return deinterleave(b_.concatenate(records));
}

Natives Access::gather(const Indexed& address) {
  const bool by_records =
      (transposes() || (bytes_ == 8 && count_ == 2)) && instr_.order == ir::Order::weak;
  if (!by_records && (!can_gather() || (bytes_ < 4 && instr_.order != ir::Order::weak)))
    return load_by_lane([&](LaneBody body) { each_lane(address, body); });

  llvm::Type* wide = b_.wide_type(element_);
  Native pointers = b_.CreateGEP(llvm::ArrayType::get(b_.getInt8Ty(), address.scale), address.base,
                                 address.index);
  if (by_records) return gather_records(pointers);
  const auto fetch = [&](llvm::Type* type, Native from) {
    llvm::CallInst* call = b_.CreateMaskedGather(type, from, llvm::Align(1), b_.predicate_of(mask_),
                                                 llvm::Constant::getNullValue(type));
    b_.tag(call, alias_);
    return call;
  };
  if (bytes_ >= 4) return {fetch(wide, pointers)};
  // There is no gather of bytes or halves, but the aligned word around one is on the same page.
  llvm::Type* words = b_.wide_type(b_.getInt32Ty());
  Native numbers = b_.CreatePtrToInt(pointers, b_.wide_type(b_.getInt64Ty()));
  Native around = fetch(
      words, b_.CreateIntToPtr(b_.CreateAnd(numbers, ~std::uint64_t{3}), pointers->getType()));
  Native shift = b_.CreateShl(b_.CreateAnd(b_.CreateTrunc(numbers, words), 3), 3);
  return {b_.CreateTrunc(b_.CreateLShr(around, shift), wide)};
}

void Access::scatter(const Indexed& address, const Natives& values) {
  if (b_.target.avx512 && count_ == 1 && bytes_ >= 4) {
    Native pointers = b_.CreateGEP(llvm::ArrayType::get(b_.getInt8Ty(), address.scale),
                                   address.base, address.index);
    return b_.tag(
        b_.CreateMaskedScatter(values[0], pointers, llvm::Align(1), b_.predicate_of(mask_)),
        alias_);
  }
  store_by_lane(values, [&](LaneBody body) { each_lane(address, body); });
}

Natives Access::load_records() {
  const passes::Shape& shape = *address_.shape;
  const auto record = [&](unsigned lane) {
    // What lies between two close lanes is readable.
    const bool has_next = (lane + 1) % shape.group != 0;
    const std::uint64_t gap =
        has_next ? static_cast<std::uint64_t>(shape.step(lane + 1, address_.type)) -
                       static_cast<std::uint64_t>(shape.step(lane, address_.type))
                 : 0;
    const bool whole = count_ == 3 && gap >= bytes_ && gap < 4096;
    return read(whole ? llvm::FixedVectorType::get(element_, 4) : record_type(),
                pointer(b_.lane_of(address_, lane)));
  };
  return b_.choose(
      b_.CreateAnd(b_.CreateICmpEQ(mask_, b_.full_mask()), b_.does_not_wrap(address_)), false,
      [&] { return b_.from_records(count_, record); },
      [&] { return load_by_lane([&](LaneBody body) { each_regular_lane(body); }); });
}

void Access::store_records(const Natives& values) {
  const auto put = [&](unsigned lane, Native record) {
    write(record, pointer(b_.lane_of(address_, lane)));
  };
  b_.choose(
      b_.CreateAnd(b_.CreateICmpEQ(mask_, b_.full_mask()), b_.does_not_wrap(address_)), false,
      [&] { return b_.to_records(values, put), Natives(); },
      [&] {
        return store_by_lane(values, [&](LaneBody body) { each_regular_lane(body); }), Natives();
      });
}

Natives Access::load_few() {
  Natives elements(count_, llvm::Constant::getNullValue(b_.wide_type(element_)));
  each_possible_lane([&](unsigned lane, Native active, Native at) {
    Native record =
        read(record_type(), b_.CreateSelect(active, at, b_.block()));  // or anything readable
    for (unsigned i = 0; i < count_; ++i)
      elements[i] = b_.CreateInsertElement(
          elements[i], count_ == 1 ? record : b_.CreateExtractElement(record, i), lane);
  });
  return elements;
}

void Access::store_few(llvm::ArrayRef<Lanes> values) {
  each_possible_lane([&](unsigned lane, Native active, Native at) {
    Native record = record_of([&](unsigned i) { return b_.exact_lane_of(values[i], lane); });
    b_.choose(
        active, false, [&] { return write(record, at), Natives(); }, [] { return Natives(); });
  });
}

Native Access::record_of(llvm::function_ref<Native(unsigned)> element) {
  if (count_ == 1) return element(0);
  Native record = llvm::PoisonValue::get(record_type());
  for (unsigned i = 0; i < count_; ++i) record = b_.CreateInsertElement(record, element(i), i);
  return record;
}

Natives Access::load_vector() {
  const auto move = [&](const Piece& piece, Native start, Native mask, bool may_overread) {
    return load_piece(piece, start, mask, may_overread);
  };
  const Pieces pieces = regular_pieces(false);
  if (has_few_lanes(pieces)) return load_few();
  // Where neighbouring lanes read overlapping elements, one load for each needs no shuffles.
  if (Access single = *this; count_ > 1 && instr_.order == ir::Order::weak) {
    single.count_ = 1;
    if (const Pieces each = single.regular_pieces(false);
        !each.empty() && each.cost * count_ < pieces.cost) {
      Natives elements;
      for (; elements.size() < count_; single.offset_ += bytes_)
        elements.push_back(single.load_vector()[0]);
      return elements;
    }
  }
  if (prefers_records(pieces)) return load_records();
  if (!pieces.empty())
    return by_pieces(pieces, move,
                     [&] { return load_by_lane([&](LaneBody body) { each_regular_lane(body); }); });

  const Indexed address = indexed();
  weakness_ = "a gather";
  if (from_data_ || address_.shape->is_regular() || (instr_.order != ir::Order::weak && count_ > 1))
    return gather(address);
  weakness_ = "a gather, unless a test finds it contiguous or uniform";
  return by_rows(address, count_, move,
                 [&] { return by_rows(address, 0, move, [&] { return gather(address); }); });
}

void Access::store_vector(llvm::ArrayRef<Lanes> operands) {
  const Pieces pieces = regular_pieces(true);
  if (has_few_lanes(pieces)) return store_few(operands);
  Natives values;
  for (const Lanes& operand : operands) values.push_back(b_.vector_of(operand));
  if (prefers_records(pieces)) return store_records(values);
  const auto move = [&](const Piece& piece, Native start, Native mask, bool may_overread) {
    return store_piece(piece, start, values, mask, may_overread), Natives();
  };
  if (!pieces.empty()) {
    by_pieces(pieces, move, [&] {
      return store_by_lane(values, [&](LaneBody body) { each_regular_lane(body); }), Natives();
    });
    return;
  }

  const Indexed address = indexed();
  weakness_ = "a scatter";
  if (from_data_ || address_.shape->is_regular() || (instr_.order != ir::Order::weak && count_ > 1))
    return scatter(address, values);
  weakness_ = "a scatter, unless a test finds it contiguous";
  by_rows(address, count_, move, [&] { return scatter(address, values), Natives(); });
}

Natives Access::load() {
  order(AtomicOrdering::Acquire, false);
  Natives elements;
  if (!b_.is_uniform(address_)) {
    elements = load_vector();
  } else if (instr_.order == ir::Order::weak || count_ == 1) {
    for (unsigned i = 0; i < count_; ++i)
      elements.push_back(
          read(element_, b_.offset(pointer(address_.parts[0]), std::uint64_t{i} * bytes_)));
  } else {
    Native record = read(record_type(), pointer(address_.parts[0]));
    for (unsigned i = 0; i < count_; ++i) elements.push_back(b_.CreateExtractElement(record, i));
  }
  order(AtomicOrdering::Acquire, true);
  return elements;
}

void Access::store(llvm::ArrayRef<Lanes> values) {
  order(AtomicOrdering::Release, true);
  if (b_.is_uniform(address_)) {
    // Which lane wins is unspecified.
    write(record_of([&](unsigned i) { return b_.first_of(values[i], mask_); }),
          pointer(address_.parts[0]));
  } else {
    store_vector(values);
  }
  order(AtomicOrdering::Release, false);
}

}  // namespace heddle::jit
