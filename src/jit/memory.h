// Loads, stores and atomics. The mask is never empty, and an inactive lane never faults.
#pragma once

#include "jit/vectors.h"

namespace heddle::jit {

// An access, and where each of its lanes goes.
class Access {
 public:
  // `from_data` says that the address depends on what lanes loaded, and so is unlikely to be
  // contiguous by chance. If it is contiguous, then likely only within each `row` of lanes.
  Access(Vectors& b, const ir::Instr& instr, ir::Type element, const Lanes& address, Native mask,
         bool from_data, unsigned row);

  // A scalar for each element if the address is uniform; otherwise a vector.
  Natives load();
  void store(llvm::ArrayRef<Lanes> values);
  Native atomic(llvm::ArrayRef<Lanes> operands, bool result_used);

  // Asks for what a load in a loop will need soon, supposing that it goes on as far each round as
  // it did in the last. `previous` is a variable of its own.
  void prefetch(Native previous);

  // Asks for the cache lines at `distance` bytes from the lanes' addresses, if those are regular.
  void prefetch_lines(Native distance);

  // After a load, store or atomic: how its lanes are served if not as whole vectors, or null.
  const char* weakness() const { return weakness_; }

 private:
  // The address is base + index * scale, with a signed index of 32 or 64 bits.
  struct Indexed {
    Native base;
    Native index;
    std::uint64_t scale;
  };
  // A run of lanes whose elements lie close together, at known distances.
  struct Piece {
    unsigned first_lane;
    std::int64_t low;             // of the span, in bytes from the first lane's address
    llvm::SmallVector<int> at;    // each lane's first element within the span
    llvm::SmallVector<int> lane;  // for each element of the span, the lane that uses it, or -1
    bool shared_elements = false;
    bool is_broadcast() const { return shared_elements && at == llvm::SmallVector<int>(at.size()); }
  };
  struct Pieces : llvm::SmallVector<Piece, 2> {
    unsigned cost = 0;
  };

  Native pointer(Native address);
  Indexed indexed();
  Native read(llvm::Type* type, Native pointer);
  void write(Native value, Native pointer);
  void order(llvm::AtomicOrdering ordering, bool is_needed_on_arm);
  llvm::Type* atomic_record() const;
  llvm::Type* record_type() const;
  Native record_of(llvm::function_ref<Native(unsigned)> element);
  bool has_masked_moves() const;
  bool can_gather() const;

  std::optional<Piece> describe(unsigned first_lane, unsigned lanes,
                                llvm::function_ref<std::int64_t(unsigned)> step) const;
  Pieces regular_pieces(bool storing) const;
  Native span_mask(const Piece& piece, Native mask);
  Natives load_piece(const Piece& piece, Native start, Native mask, bool may_overread);
  void store_piece(const Piece& piece, Native start, const Natives& values, Native mask,
                   bool may_overread);
  Pieces row_pieces(unsigned stride) const;
  Native is_evenly_spaced(const Indexed& address, std::uint64_t stride);
  Native pointer_of_lane(const Indexed& address, unsigned lane);

  bool is_idle(const Piece& piece) const;
  bool has_few_lanes(const Pieces& pieces) const;

  void each_possible_lane(llvm::function_ref<void(unsigned lane, Native active, Native at)> body);
  bool transposes() const;
  bool prefers_records(const Pieces& pieces) const;
  Natives deinterleave(Native records);
  Natives load_records();
  void store_records(const Natives& values);
  Natives load_few();
  void store_few(llvm::ArrayRef<Lanes> values);
  void fetch_line(Native pointer, unsigned level);

  Natives load_vector();
  Natives gather(const Indexed& address);
  Natives gather_records(Native pointers);
  void store_vector(llvm::ArrayRef<Lanes> operands);
  void scatter(const Indexed& address, const Natives& values);
  using LaneBody = llvm::function_ref<void(Native lane, Native at)>;
  void each_lane(const Indexed& address, LaneBody body);
  void each_regular_lane(LaneBody body);
  Natives load_by_lane(llvm::function_ref<void(LaneBody)> each);
  void store_by_lane(const Natives& values, llvm::function_ref<void(LaneBody)> each);
  using Move =
      llvm::function_ref<Natives(const Piece&, Native start, Native mask, bool may_overread)>;
  Natives join_pieces(const Pieces& pieces, llvm::function_ref<Natives(const Piece&)> move);
  // Uses the pieces where that is safe, and `otherwise` elsewhere.
  Natives by_pieces(const Pieces& pieces, Move move, llvm::function_ref<Natives()> otherwise);
  // Likewise, if a test finds each row's lanes `stride` elements apart.
  Natives by_rows(const Indexed& address, unsigned stride, Move move,
                  llvm::function_ref<Natives()> otherwise);

  Native update(Native old, const Natives& operands);
  Native update_atomically(Native at, const Natives& operands);
  Native retry(Native at, llvm::function_ref<Native(Native old)> compute);

  Vectors& b_;
  const ir::Instr& instr_;
  const Lanes& address_;
  Native mask_;
  std::uint64_t possible_;  // the lanes that may be active
  bool from_data_;
  unsigned row_;
  bool is_private_;  // no other host thread can touch it
  Alias alias_;
  llvm::Type* element_;
  std::uint64_t offset_;
  unsigned bytes_, count_;
  const char* weakness_ = nullptr;
};

}  // namespace heddle::jit
