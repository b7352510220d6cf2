// Moving the values that are sent and not yet received out of a runtime, and back in.
#pragma once

#include <vector>

#include "program/checkpoint_file.hpp"
#include "program/key_balance.hpp"
#include "rondo/runtime.hpp"

namespace rondo {

/// No run that uses the keys may be in flight. The values stay where they are. Those that another
/// process has sent are left empty, as `pool_checkpoint` takes them.
Future<std::vector<SavedParcels>> collect_parcels(Runtime& runtime, const KeyBalance& balance);

/// Those of `saved` that are in flight by `balance`. Throws `failed_precondition` if some are not
/// there.
std::vector<SavedParcels> match_parcels(const std::vector<SavedParcels>& saved,
                                        const KeyBalance& balance);

/// Sends what `match_parcels` gave again. Every process calls it, before any other use of the keys.
Future<void> restore_parcels(Runtime& runtime, const KeyBalance& balance,
                             const std::vector<SavedParcels>& matched);

}  // namespace rondo
