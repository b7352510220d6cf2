// How a rank reaches its peers' memory. This is the one thing that differs between kinds of device.
#pragma once

#include <cstddef>

#include "collective/algorithm.hpp"

namespace rondo {

class PeerAccess {
 public:
  /// Carries out one step of `rank`, whose peer has come far enough. Ranks call it side by side.
  virtual void perform(std::size_t rank, const Step& step) = 0;

 protected:
  ~PeerAccess() = default;
};

}  // namespace rondo
