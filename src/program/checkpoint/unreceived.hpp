// Moving the values that are sent and not yet received out of a runtime, and back in.
#pragma once

#include <vector>

#include "program/checkpoint/saved_state.hpp"
#include "program/checks/key_balance.hpp"
#include "rondo/runtime.hpp"

namespace rondo {

/// No run that uses the keys may be in flight. The values stay where they are. Those that another
/// process has sent are left empty.
Future<std::vector<SavedBacklog>> collect_unreceived(Runtime& runtime, const KeyBalance& balance);

/// The backlogs of `saved` that are in flight by `balance`. Throws `failed_precondition` if some
/// are not there.
std::vector<SavedBacklog> match_unreceived(const std::vector<SavedBacklog>& saved,
                                           const KeyBalance& balance);

/// Sends what `match_unreceived` gave again. Every process calls it, before any other use of the
/// keys.
Future<void> restore_unreceived(Runtime& runtime, const KeyBalance& balance,
                                const std::vector<SavedBacklog>& matched);

}  // namespace rondo
