// A step that lasts, without a clock.
#pragma once

#include <memory>

#include "rondo/future.hpp"
#include "rondo/kernel.hpp"

namespace rondo::test {

/// Makes the node last until its run fails.
inline void last_until_cancelled(KernelContext& context) {
  const auto work = std::make_shared<Promise<void>>();
  *work = Promise<void>(
      [work] { Promise<void>(std::move(*work)).set_error({Code::cancelled, "cut"}); });
  context.finish_later(work->future());
}

}  // namespace rondo::test
