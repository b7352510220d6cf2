// The three products of a convolution, on a CPU and on a GPU. Each takes two of the pictures
// [images, groups * channels, elements], the filters [groups * filters, channels, taps] and the
// maps [images, groups * filters, places], and gives the third. No tensor is empty.
#pragma once

#include <cstdint>
#include <optional>

#include "gpu/work/window.hpp"
#include "op/hooks.hpp"

namespace rondo::ops {

struct Convolution {
  /// The terms of one element of a map.
  [[nodiscard]] std::int64_t depth() const noexcept { return channels * window.taps(); }

  work::Window window;
  std::int64_t images = 0;
  std::int64_t groups = 1;
  /// Both are those of one group.
  std::int64_t channels = 0;
  std::int64_t filters = 0;
};

/// What may be added to the product of the maps or of the pictures.
struct ConvolutionExtras {
  /// One element for each channel of the result, in the result's dtype, or no tensor.
  Tensor bias{};
  /// On a CPU: whether the filters stay as they are from call to call.
  bool packs = false;
  std::optional<OnFinished> finished{};
};

// On a CPU all the tensors are f32, or all are f64.

void convolve_on_cpu(KernelContext& context, const Convolution& convolution, const Tensor& pictures,
                     const Tensor& filters, const ConvolutionExtras& extras, Tensor& maps);
/// Of the extras, only the bias is used.
void convolve_back_on_cpu(KernelContext& context, const Convolution& convolution,
                          const Tensor& maps, const Tensor& filters,
                          const ConvolutionExtras& extras, Tensor& pictures);
void correlate_on_cpu(KernelContext& context, const Convolution& convolution,
                      const Tensor& pictures, const Tensor& maps, Tensor& filters);

/// Whether `convolve_by_winograd` serves f32 of that shape, and is the faster way.
bool suits_winograd(const Convolution& convolution);
void convolve_by_winograd(KernelContext& context, const Convolution& convolution,
                          const Tensor& pictures, const Tensor& filters,
                          const ConvolutionExtras& extras, Tensor& maps);

/// Whether `convolve_depthwise` serves f32 of that shape.
bool suits_depthwise(const Convolution& convolution);
void convolve_depthwise(KernelContext& context, const Convolution& convolution,
                        const Tensor& pictures, const Tensor& filters,
                        const ConvolutionExtras& extras, Tensor& maps);

/// Whether `convolve_directly` serves f32 of that shape, and is faster than unfolding.
bool suits_direct(const Convolution& convolution);
void convolve_directly(KernelContext& context, const Convolution& convolution,
                       const Tensor& pictures, const Tensor& filters,
                       const ConvolutionExtras& extras, Tensor& maps);

/// Whether `correlate_directly` serves f32 of that shape, and is faster than unfolding.
bool suits_direct_correlation(const Convolution& convolution);
/// Gives [shares, groups, depth, filters]: the sum over each share of the pictures.
Tensor correlate_directly(KernelContext& context, const Convolution& convolution,
                          const Tensor& pictures, const Tensor& maps);

// On a GPU the result has the dtype in which the sums of the other two accumulate.

void convolve_on_gpu(KernelContext& context, const Convolution& convolution, const Tensor& pictures,
                     const Tensor& filters, const ConvolutionExtras& extras, Tensor& maps);
void convolve_back_on_gpu(KernelContext& context, const Convolution& convolution,
                          const Tensor& maps, const Tensor& filters,
                          const ConvolutionExtras& extras, Tensor& pictures);
void correlate_on_gpu(KernelContext& context, const Convolution& convolution,
                      const Tensor& pictures, const Tensor& maps, Tensor& filters);

}  // namespace rondo::ops
