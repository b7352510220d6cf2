// Convolutions with few filters a group, which would use an unfolded element too few times to repay
// its copying. The planes are only padded, and for a stride of 2 dealt into their even and odd rows
// and columns. Each tap then reads neighbouring elements for neighbouring places.
#include <algorithm>
#include <cstdint>
#include <vector>

#include "ops/image/convolution.hpp"
#include "ops/image/loops.hpp"
#include "ops/image/stencil_loops.hpp"
#include "ops/image/tiles.hpp"
#include "ops/support.hpp"

namespace rondo::ops {
namespace {

constexpr std::int64_t most_direct_reach = 64;
// The loops read this far past the dealt planes at most.
constexpr std::int64_t direct_slack = most_direct_reach + Unfolding::row_unit;
// A band of four maps stays in the first-level cache.
constexpr std::int64_t direct_band_places = 1024;

bool can_deal(const work::Window& window) {
  const auto suits = [](const work::WindowAxis& axis) {
    return axis.stride <= 2 && axis.taps * axis.dilation <= most_direct_reach;
  };
  const auto& [deep, down, across] = window.axes;
  return deep == work::WindowAxis{} && suits(down) && suits(across);
}

// The further rows or columns of a dealt plane that the last place reads.
std::int64_t halo_of(const work::WindowAxis& axis) {
  return (axis.taps - 1) * axis.dilation / axis.stride;
}

std::int64_t dealt_pitch(const work::Window& window) {
  return window.axes[2].places + halo_of(window.axes[2]);
}

// Deals what those rows of a map read.
Unfolding dealing(work::Window window, Part rows) {
  const std::int64_t pitch = dealt_pitch(window);
  const Part places{rows.begin * pitch, (rows.count + halo_of(window.axes[1])) * pitch};
  for (work::WindowAxis& axis : window.axes) {
    axis.places += halo_of(axis);
    axis.taps = axis.stride;
    axis.dilation = 1;
  }
  return {window, places};
}

// Whole rows of a group's maps, and where their terms lie among the group's dealt planes.
struct DirectBand {
  DirectBand(const Convolution& convolution, Part rows)
      : places{rows.begin * convolution.window.axes[2].places,
               rows.count * convolution.window.axes[2].places},
        dealt(dealing(convolution.window, rows)),
        stencil{rows.count, convolution.window.axes[2].places, dealt_pitch(convolution.window)} {
    const auto& [deep, down, across] = convolution.window.axes;
    for (std::int64_t tap = 0; tap < convolution.window.taps(); ++tap) {
      const std::int64_t y = tap / across.taps * down.dilation;
      const std::int64_t x = tap % across.taps * across.dilation;
      const std::int64_t phase = y % down.stride * across.stride + x % across.stride;
      stencil.offsets.push_back(phase * dealt.row_stride + y / down.stride * stencil.pitch +
                                x / across.stride);
    }
    for (std::int64_t term = 0; std::ssize(stencil.offsets) < convolution.depth(); ++term)
      stencil.offsets.push_back(stencil.offsets[term] + dealt.size());
  }

  Part places;
  Unfolding dealt;
  Stencil stencil;
};

// A multiple of the rows that the loops make together.
std::int64_t direct_band_rows(const work::Window& window) {
  const std::int64_t threes = direct_band_places / 3 / dealt_pitch(window);
  return std::min(3 * std::max<std::int64_t>(threes, 1), window.axes[1].places);
}

// The first is the largest.
std::vector<DirectBand> direct_bands(const Convolution& convolution) {
  const std::int64_t height = convolution.window.axes[1].places;
  const std::int64_t rows = direct_band_rows(convolution.window);
  std::vector<DirectBand> bands;
  for (std::int64_t top = 0; top < height; top += rows)
    bands.emplace_back(convolution, Part{top, std::min(rows, height - top)});
  return bands;
}

// How a band of a map is padded to the pitch of its stencil, to become one of `PitchedMaps`.
struct PitchedBand {
  PitchedBand(const work::Window& window, const DirectBand& band)
      : padding(widened(window), {band.places.begin / band.stencil.columns * band.stencil.pitch,
                                  band.stencil.rows * band.stencil.pitch}),
        mask(std::size_t(padding.size())) {
    for (const Unfolding::Run& run : padding.runs)
      std::fill_n(mask.begin() + run.to, run.count, ~std::uint32_t{0});
  }

  static work::Window widened(const work::Window& window) {
    work::Window copy;
    copy.axes[1] = {.extent = window.axes[1].places, .places = window.axes[1].places};
    copy.axes[2] = {.extent = window.axes[2].places, .places = dealt_pitch(window)};
    return copy;
  }

  Unfolding padding;
  std::vector<std::uint32_t> mask;
};

}  // namespace

bool suits_depthwise(const Convolution& convolution) {
  return convolution.channels == 1 && convolution.filters == 1 && can_deal(convolution.window);
}

void convolve_depthwise(KernelContext& context, const Convolution& convolution,
                        const Tensor& pictures, const Tensor& filters,
                        const ConvolutionExtras& extras, Tensor& maps) {
  constexpr std::int64_t cached_floats = 4096;
  const work::Window& window = convolution.window;
  const DirectBand whole(convolution, {0, window.axes[1].places});
  const std::int64_t size = whole.dealt.size();
  const auto unfold = ImageLoops<float>::best().unfold;
  const auto apply = StencilLoops::best().apply;
  const std::int64_t together = block_count(cached_floats, size);
  const std::int64_t places = window.places();
  const auto convolve_planes = [&](std::int64_t begin, std::int64_t end) {
    std::vector<float> padded(std::size_t(together * size + direct_slack));
    for (std::int64_t first = begin; first < end; first += together) {
      const std::int64_t count = std::min(together, end - first);
      unfold(whole.dealt, data_of<float>(pictures) + first * window.elements(), count, 0,
             padded.data());
      for (std::int64_t plane = first; plane < first + count; ++plane) {
        const std::int64_t filter = plane % convolution.groups;
        apply(whole.stencil, padded.data() + (plane - first) * size,
              data_of<float>(filters) + filter * window.taps(),
              extras.bias ? data_of<float>(extras.bias) + filter : nullptr, 1,
              mutable_data_of<float>(maps) + plane * places, places);
      }
      if (extras.finished) (*extras.finished)(first* places, count* places);
    }
  };
  const double cost = 20 + 0.04 * static_cast<double>(places * window.taps());
  context.shard(convolution.images * convolution.groups, cost, convolve_planes);
}

bool suits_direct(const Convolution& convolution) {
  constexpr std::int64_t most_filters = 32;
  // A band's dealt planes stay in the second-level cache.
  constexpr std::int64_t cached_floats = 64 << 10;
  const work::Window& window = convolution.window;
  const auto& [deep, down, across] = window.axes;
  // Smaller maps would leave much of the loops' vectors empty.
  if (!can_deal(window) || down.places < 6 || across.places < 12) return false;
  const std::int64_t plane = down.stride * across.stride * dealt_pitch(window) *
                             (direct_band_rows(window) + halo_of(down));
  return convolution.filters <= most_filters && window.taps() > down.stride * across.stride &&
         convolution.channels <= cached_floats / plane;
}

void convolve_directly(KernelContext& context, const Convolution& convolution,
                       const Tensor& pictures, const Tensor& filters,
                       const ConvolutionExtras& extras, Tensor& maps) {
  const std::vector<DirectBand> bands = direct_bands(convolution);
  const auto unfold = ImageLoops<float>::best().unfold;
  const auto apply = StencilLoops::best().apply;
  const std::int64_t places = convolution.window.places();
  const auto prepare = [&](ConvolutionTile tile, std::byte* operand) {
    const Unfolding& dealt = bands[tile.part].dealt;
    unfold(dealt, data_of<float>(pictures) + tile.group * convolution.channels * dealt.plane_stride,
           convolution.channels, 0, reinterpret_cast<float*>(operand));
  };
  const auto multiply = [&](ConvolutionTile tile, Part rows, const std::byte* operand) {
    const DirectBand& band = bands[tile.part];
    const std::int64_t filter = tile.group % convolution.groups * convolution.filters + rows.begin;
    const std::int64_t start =
        (tile.group * convolution.filters + rows.begin) * places + band.places.begin;
    apply(band.stencil, reinterpret_cast<const float*>(operand),
          data_of<float>(filters) + filter * convolution.depth(),
          extras.bias ? data_of<float>(extras.bias) + filter : nullptr, rows.count,
          mutable_data_of<float>(maps) + start, places);
    if (!extras.finished) return;
    const OnFinished& finished = *extras.finished;
    if (bands.size() == 1) return finished(start, rows.count * places);
    for (std::int64_t row = 0; row < rows.count; ++row)
      finished(start + row * places, band.places.count);
  };
  const TilePlan plan{DType::f32, bands.size(),
                      convolution.channels * bands[0].dealt.size() + direct_slack,
                      convolution.depth() * bands[0].places.count};
  for_each_tile(context, convolution, plan, prepare, multiply);
}

// A matrix product is as fast once the filters fill its vectors, and the channels give it enough
// rows to repay transposing the maps.
bool suits_direct_correlation(const Convolution& convolution) {
  return suits_direct(convolution) && (convolution.filters < 16 || convolution.channels <= 4);
}

Tensor correlate_directly(KernelContext& context, const Convolution& convolution,
                          const Tensor& pictures, const Tensor& maps) {
  constexpr std::int64_t enough_units = 16;
  const work::Window& window = convolution.window;
  const std::vector<DirectBand> bands = direct_bands(convolution);
  std::vector<PitchedBand> pitched;
  pitched.reserve(bands.size());
  for (const DirectBand& band : bands) pitched.emplace_back(window, band);
  const std::int64_t groups = convolution.groups;
  const std::int64_t tiles = convolution.images * std::ssize(bands);
  const std::int64_t shares = std::min(block_count(enough_units, groups), tiles);
  const std::int64_t weights = convolution.depth() * convolution.filters;
  Tensor sums =
      context.allocate(DType::f32, {shares, groups, convolution.depth(), convolution.filters});
  const auto unfold = ImageLoops<float>::best().unfold;
  const auto correlate = StencilLoops::best().correlate;

  const auto sum_share = [&](std::int64_t unit, float* planes, float* factors) {
    float* const total = mutable_data_of<float>(sums) + unit * weights;
    std::fill_n(total, weights, 0.F);
    const Part share = part_of(tiles, std::size_t(shares), std::size_t(unit / groups));
    for (std::int64_t tile = share.begin; tile < share.begin + share.count; ++tile) {
      const auto part = std::size_t(tile % std::ssize(bands));
      const std::int64_t group = tile / std::ssize(bands) * groups + unit % groups;
      const auto& [padding, mask] = pitched[part];
      unfold(bands[part].dealt,
             data_of<float>(pictures) + group * convolution.channels * window.elements(),
             convolution.channels, 0, planes);
      unfold(padding, data_of<float>(maps) + group * convolution.filters * window.places(),
             convolution.filters, 0, factors);
      correlate(bands[part].stencil, planes,
                {factors, convolution.filters, padding.size(), mask.data()}, total);
    }
  };
  const double cost = product_cost(DType::f32, convolution.depth() * (convolution.filters + 4),
                                   convolution.images * window.places() / shares);
  context.shard(shares * groups, cost, [&](std::int64_t begin, std::int64_t end) {
    Tensor planes(DType::f32, {convolution.channels * bands[0].dealt.size() + direct_slack});
    Tensor factors(DType::f32, {convolution.filters, pitched[0].padding.size()});
    for (std::int64_t unit = begin; unit < end; ++unit)
      sum_share(unit, mutable_data_of<float>(planes), mutable_data_of<float>(factors));
  });
  return sums;
}

}  // namespace rondo::ops
