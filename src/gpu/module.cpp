#include "gpu/module.hpp"

#include "actor/own_threads.hpp"
#include "core/fail.hpp"
#include "core/module.hpp"

namespace rondo {

std::shared_ptr<Driver> load_driver() {
  const auto& module = load_module<CudaModule>("librondo_cuda.so", "rondo_cuda_module", "nvcc");
  return module.make_driver([](Code code, const char* message) { throw Error(code, message); });
}

std::vector<CardInfo> list_cards() {
  const StartingOwnThreads starting("rondo/gpu");
  return load_driver()->cards();
}

}  // namespace rondo
