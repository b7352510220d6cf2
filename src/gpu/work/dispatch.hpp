// Choosing the body for a piece of work, in the same way for a real card and a simulated one.
#pragma once

#include <variant>

#include "gpu/work/attention.hpp"
#include "gpu/work/attention_grad.hpp"
#include "gpu/work/cast.hpp"
#include "gpu/work/chain.hpp"
#include "gpu/work/check.hpp"
#include "gpu/work/combine.hpp"
#include "gpu/work/copy.hpp"
#include "gpu/work/fold.hpp"
#include "gpu/work/image.hpp"
#include "gpu/work/indexed.hpp"
#include "gpu/work/linear.hpp"
#include "gpu/work/locate.hpp"
#include "gpu/work/map.hpp"
#include "gpu/work/norm.hpp"
#include "gpu/work/product.hpp"
#include "gpu/work/rotary.hpp"
#include "gpu/work/scan.hpp"
#include "gpu/work/scatter.hpp"
#include "gpu/work/softmax.hpp"
#include "gpu/work/sort_keys.hpp"
#include "gpu/work/sources.hpp"
#include "gpu/work/transfer.hpp"
#include "gpu/work/transpose.hpp"
#include "gpu/work/work.hpp"

namespace rondo::work {

/// Calls `card.launch(body)`, or for a product of floats `card.multiply_floats(gemm)`, which gives
/// false if it has done nothing for lack of the epilogue.
template <class Card>
void dispatch_any(const Work& work, Card& card) {
  std::visit([&](const auto& kind) { dispatch(kind, card); }, work);
}

}  // namespace rondo::work
