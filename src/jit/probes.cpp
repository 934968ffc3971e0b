// Calls to the observer (abi/probe.h).
#include <algorithm>
#include <bit>

#include "abi/site_facts.h"
#include "jit/emitter.h"

namespace heddle::jit {
namespace {

using abi::Report;
using ir::Value;

static_assert(static_cast<int>(abi::Space::local) == static_cast<int>(ir::Space::local) &&
              static_cast<int>(abi::Space::shared) == static_cast<int>(ir::Space::shared));

// Tests on the addresses of one access.
class Addresses {
 public:
  Addresses(Vectors& b, const Lanes& address, Native mask, unsigned bytes)
      : b_(b), address_(address), shape_(*address.shape), mask_(mask), bytes_(bytes) {}

  Native wide() const { return widen(b_.vector_of(address_)); }

  // Whether all active lanes are aligned and lie from `low` to `high`. May wrongly say no.
  Native are_within(Native low, Native high) const {
    Native last = b_.CreateSub(high, b_.getInt64(bytes_));
    if (!has_few_groups()) {
      Native vector = b_.vector_of(address_);
      const auto bound = [&](Native value) {
        return b_.splat(b_.CreateTrunc(value, b_.scalar_type(address_.type)));
      };
      Native outside =
          b_.CreateOr(b_.CreateICmpSLT(vector, bound(low)), b_.CreateICmpSGT(vector, bound(last)));
      Native bad = b_.CreateOr(outside, b_.CreateIsNotNull(b_.CreateAnd(vector, bytes_ - 1)));
      return b_.CreateIsNull(b_.CreateAnd(b_.mask_of(bad), mask_));
    }
    Native all = b_.does_not_wrap(address_);
    for (unsigned first = 0; first < b_.width; first += shape_.group) {
      std::vector<std::int64_t> steps;
      for (unsigned lane = first; lane < first + shape_.group; ++lane)
        if ((b_.possible_lanes(mask_) >> lane & 1) != 0) steps.push_back(step(lane));
      if (steps.empty()) continue;
      if (std::ranges::any_of(steps, [&](std::int64_t each) { return each % bytes_ != 0; }))
        return b_.getFalse();
      Native base = widen(b_.lane_of(address_, first));
      const auto [least, most] = std::ranges::minmax(steps);
      all = b_.CreateAnd({all, b_.CreateIsNull(b_.CreateAnd(base, bytes_ - 1)),
                          b_.CreateICmpSGE(b_.CreateAdd(base, b_.getInt64(least)), low),
                          b_.CreateICmpSLE(b_.CreateAdd(base, b_.getInt64(most)), last)});
    }
    return all;
  }

  // Lanes that are known to lie `distance` bytes beyond the lane before.
  Native lanes_at(std::int64_t distance) const {
    std::uint64_t lanes = 0;
    if (shape_.is_regular()) {
      for (unsigned lane = 1; lane < b_.width; ++lane)
        if (lane % shape_.group != 0 && step(lane) - step(lane - 1) == distance)
          lanes |= std::uint64_t{1} << lane;
      return b_.CreateSelect(b_.does_not_wrap(address_), Vectors::integer(b_.mask_type(), lanes),
                             Vectors::integer(b_.mask_type(), 0));
    }
    llvm::SmallVector<int, abi::kWarpSize> before{0};
    for (int lane = 0; before.size() < b_.width; ++lane) before.push_back(lane);
    Native vector = address_.parts[0];
    Native steps = b_.CreateSub(vector, b_.CreateShuffleVector(vector, before));
    Native equal = b_.CreateICmpEQ(steps, Vectors::integer(vector->getType(), distance));
    return b_.CreateAnd(b_.mask_of(equal), Vectors::integer(b_.mask_type(), ~std::uint64_t{1}));
  }

 private:
  bool has_few_groups() const { return shape_.is_regular() && shape_.group * 4 >= b_.width; }
  std::int64_t step(unsigned lane) const { return shape_.step(lane, address_.type); }
  Native widen(Native value) const {
    return b_.CreateSExt(value, value->getType()->getWithNewBitWidth(64));
  }

  Vectors& b_;
  const Lanes& address_;
  const passes::Shape& shape_;
  Native mask_;
  std::int64_t bytes_;
};

// The value if all active lanes have the same, else 0.
Native common_value(Vectors& b, const Lanes& lanes, Native mask) {
  Native first = b.first_of(lanes, mask);
  if (b.is_uniform(lanes)) return first;
  Native others = b.mask_of(b.CreateICmpNE(b.vector_of(lanes), b.splat(first)));
  return b.CreateSelect(b.CreateIsNull(b.CreateAnd(others, mask)), first, b.getInt64(0));
}

Native constant_site(Vectors& b, const abi::SiteFacts& site) {
  const auto bytes = std::bit_cast<std::array<std::uint8_t, sizeof site>>(site);
  llvm::Constant* content = llvm::ConstantDataArray::get(b.getContext(), bytes);
  auto* global = new llvm::GlobalVariable(*b.function.getParent(), content->getType(), true,
                                          llvm::GlobalValue::PrivateLinkage, content);
  global->setAlignment(llvm::Align(alignof(abi::SiteFacts)));
  return global;
}

}  // namespace

void Emitter::emit_probe(Value value, const llvm::SmallVector<Lanes, 4>& args) {
  const ir::Instr& instr = function_[value];
  const auto probe = std::bit_cast<abi::Probe>(instr.imm);
  const bool has_addresses = abi::has_addresses(probe.event);
  const bool is_branch = probe.event == abi::Event::branch;
  const auto operands = llvm::ArrayRef(args).drop_front(has_addresses ? 2 : (is_branch ? 1 : 0));
  const std::uint32_t number = plan_.site_numbers.at({&function_, value});
  Native origin = has_addresses ? common_value(b_, args[1], mask_) : nullptr;

  const auto report = [&] {
    Native start = b_.scratch(Vectors::kReport, sizeof(Report));
    Native lane = b_.CreateAnd(first_thread(), abi::kWarpSize - 1);
    const auto put = [&](std::size_t field, Native content) {
      b_.store(content, b_.offset(start, field), Alias::compiler);
    };
    const auto put_mask = [&](std::size_t field, Native mask) {
      put(field, b_.CreateShl(b_.CreateZExt(mask, b_.getInt32Ty()), lane));
    };
    const auto put_row = [&](std::size_t field, Native row) {
      llvm::Type* element = b_.getIntNTy(std::max(32U, row->getType()->getScalarSizeInBits()));
      b_.store(b_.CreateZExt(row, b_.wide_type(element)),
               b_.CreateGEP(element, b_.offset(start, field), lane), Alias::compiler);
    };
    put(offsetof(Report, warp), b_.CreateUDiv(first_thread(), b_.getInt32(abi::kWarpSize)));
    put_mask(offsetof(Report, lanes), mask_);
    if (is_branch)
      put_mask(offsetof(Report, taken), b_.CreateAnd(b_.mask_of(b_.vector_of(args[0])), mask_));
    if (has_addresses) {
      const Addresses addresses(b_, args[0], mask_, probe.bytes());
      put_mask(offsetof(Report, adjacent), addresses.lanes_at(probe.bytes()));
      put_mask(offsetof(Report, same), addresses.lanes_at(0));
      put(offsetof(Report, origin), origin);
      put_row(offsetof(Report, addresses), addresses.wide());
    }
    for (std::size_t i = 0; i < operands.size(); ++i)
      put_row(offsetof(Report, operands) + (i * sizeof(abi::Row)), b_.vector_of(operands[i]));
    const abi::SiteFacts site{{probe, instr.line, number, static_cast<abi::Space>(instr.space),
                               static_cast<std::uint8_t>(operands.size())},
                              plan_.written_parameters,
                              is_kernel_ && plan_.quiet_reads.contains(value)};
    b_.call(abi::kProbeSymbol, b_.getVoidTy(), {b_.block(), constant_site(b_, site), start});
    return Natives();
  };

  Native is_silent = b_.getFalse();
  if (probe.event == abi::Event::nonfinite) {
    Native made = b_.mask_of(b_.CreateIsNotNull(b_.vector_of(args[0])));
    is_silent = b_.CreateIsNull(b_.CreateAnd(made, mask_));
  } else if (abi::is_access(probe.event) && (plan_.options.probes & abi::kProbeWindows) != 0) {
    Native window = b_.offset(b_.block_field(offsetof(abi::Block, windows), b_.getPtrTy()),
                              number * sizeof(abi::Window));
    const auto field = [&](std::size_t at) {
      return b_.load(b_.getInt64Ty(), b_.offset(window, at), Alias::compiler, 8);
    };
    Native low = field(offsetof(abi::Window, low));
    Native high = field(offsetof(abi::Window, high));
    is_silent = Addresses(b_, args[0], mask_, probe.bytes()).are_within(low, high);
    is_silent =
        b_.CreateAnd(b_.CreateICmpEQ(origin, field(offsetof(abi::Window, origin))), is_silent);
  }
  b_.choose(is_silent, true, [] { return Natives(); }, report);
}

}  // namespace heddle::jit
