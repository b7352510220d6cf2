// Winograd's F(2x2, 3x3). A square of 2 by 2 places and its 4 by 4 pixels are transformed so that
// it takes 16 multiplications for each channel and filter, and not 36. The transforms only add,
// subtract and halve, so the error is about that of the plain sum.
#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "core/packed_copies.hpp"
#include "ops/image/convolution.hpp"
#include "ops/image/loops.hpp"
#include "ops/image/tiles.hpp"
#include "ops/support.hpp"

namespace rondo::ops {
namespace {

// The elements of a transformed square. Each has a product of its own.
constexpr std::int64_t winograd_points = 16;
// The filters whose products are made together, and then transformed.
constexpr std::int64_t winograd_filters = 24;

// The window that takes the upper half of each square's pixels. It has one more row of places,
// for the lower halves of the last squares.
work::Window upper_halves(work::Window window) {
  auto& [deep, down, across] = window.axes;
  down.places = block_count(down.places, 2) + 1;
  across.places = block_count(across.places, 2);
  down.taps = down.stride = across.stride = 2;
  across.taps = 4;
  return window;
}

std::array<float, 4> filter_step(float first, float second, float third) {
  return {first, 0.5F * (first + second + third), 0.5F * (first - second + third), third};
}

// Gives [points, filters, channels].
Tensor transformed_filters(KernelContext& context, const Convolution& convolution,
                           const Tensor& filters) {
  const std::int64_t channels = convolution.channels;
  const std::int64_t count = convolution.groups * convolution.filters;
  Tensor result = context.allocate(DType::f32, {winograd_points, count, channels});
  const auto cost = 20 * static_cast<double>(channels);
  context.shard(count, cost, [&](std::int64_t begin, std::int64_t end) {
    // The points lie a power of two apart, where writing to all at once would thrash the cache.
    std::vector<float> lines(std::size_t(winograd_points * channels));
    for (std::int64_t filter = begin; filter < end; ++filter) {
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        const float* const taps = data_of<float>(filters) + (filter * channels + channel) * 9;
        const std::array half{filter_step(taps[0], taps[1], taps[2]),
                              filter_step(taps[3], taps[4], taps[5]),
                              filter_step(taps[6], taps[7], taps[8])};
        for (std::int64_t x = 0; x < 4; ++x) {
          const std::array column = filter_step(half[0][x], half[1][x], half[2][x]);
          for (std::int64_t y = 0; y < 4; ++y) lines[(4 * y + x) * channels + channel] = column[y];
        }
      }
      for (std::int64_t point = 0; point < winograd_points; ++point) {
        std::copy_n(lines.data() + point * channels, channels,
                    mutable_data_of<float>(result) + (point * count + filter) * channels);
      }
    }
  });
  return result;
}

Tensor winograd_weights(KernelContext& context, const Convolution& convolution,
                        const Tensor& filters, bool packs) {
  // The layout's number tells this copy from those that matrix products make.
  constexpr int layout = 3 * 3;
  if (Tensor packed = packs ? find_packed(filters, layout) : Tensor()) return packed;
  Tensor weights = transformed_filters(context, convolution, filters);
  if (packs && BuiltinContext::of(context).can_spare(weights.bytes()))
    keep_packed(filters, layout, weights);
  return weights;
}

// Whole rows of squares.
struct WinogradBand {
  Part rows;
  /// The number of its squares, rounded up to whole vectors.
  std::int64_t columns;
  Unfolding halves;
};

std::vector<WinogradBand> bands_of(const work::Window& halves) {
  // Seven vectors, of which maps of 14, 28, 56 and so on waste few lanes.
  constexpr std::int64_t most = 7 * Unfolding::row_unit;
  const std::int64_t down = halves.axes[1].places - 1;
  const std::int64_t across = halves.axes[2].places;
  std::vector<WinogradBand> bands;
  for (std::int64_t first = 0; first < down; first += bands.back().rows.count) {
    const std::int64_t count = std::clamp<std::int64_t>(most / across, 1, down - first);
    bands.push_back({{first, count},
                     block_count(count * across, Unfolding::row_unit) * Unfolding::row_unit,
                     {halves, {first * across, (count + 1) * across}}});
  }
  return bands;
}

class WinogradProduct {
 public:
  WinogradProduct(const Convolution& convolution, const Tensor& pictures, const Tensor& weights,
                  const ConvolutionExtras& extras, Tensor& maps)
      : convolution_(convolution),
        across_(block_count(convolution.window.axes[2].places, 2)),
        bands_(bands_of(upper_halves(convolution.window))),
        pictures_(data_of<float>(pictures)),
        weights_(data_of<float>(weights)),
        extras_(extras),
        maps_(mutable_data_of<float>(maps)) {}

  [[nodiscard]] TilePlan plan() const {
    const std::int64_t size = odd_start(bands_[0], winograd_points);
    return {DType::f32, bands_.size(), size, size};
  }

  // The operand is [points, channels, squares], and then a copy of each point's odd columns.
  void prepare(ConvolutionTile tile, float* operand) const {
    constexpr std::int64_t most_planes = 4;
    const WinogradBand& band = bands_[tile.part];
    const Unfolding& halves = band.halves;
    // The last vector of the lower halves may reach past the rows.
    std::vector<float> rows(std::size_t(most_planes * halves.size() + Unfolding::row_unit));
    const std::int64_t end = convolution_.channels;
    for (std::int64_t first = 0; first < end; first += most_planes) {
      const std::int64_t count = std::min(most_planes, end - first);
      const std::int64_t plane = tile.group * convolution_.channels + first;
      image_loops_.unfold(halves, pictures_ + plane * halves.plane_stride, count, 0, rows.data());
      for (std::int64_t index = 0; index < count; ++index) {
        loops_.transform_input(rows.data() + index * halves.size(), halves.row_stride, across_,
                               band.columns, operand + (first + index) * band.columns,
                               point_stride(band, convolution_.channels));
        copy_odd_columns(band, first + index, operand);
      }
    }
  }

  void multiply(ConvolutionTile tile, Part filters, const float* operand) const {
    const WinogradBand& band = bands_[tile.part];
    const std::int64_t channels = convolution_.channels;
    const std::int64_t squares = band.rows.count * across_;
    const std::int64_t odd = odd_columns(squares, channels);
    const std::int64_t all_filters = convolution_.groups * convolution_.filters;
    const std::int64_t blocks = std::max<std::int64_t>(filters.count / winograd_filters, 1);
    const std::int64_t most = block_count(filters.count, 6 * blocks) * 6;
    const std::int64_t stride = point_stride(band, most);
    Tensor scratch(DType::f32, {winograd_points * stride + 4 * band.columns});
    auto* const sums = mutable_data_of<float>(scratch);
    float* const pixels = sums + winograd_points * stride;
    for (std::int64_t done = 0; done < filters.count; done += most) {
      const std::int64_t count = std::min(most, filters.count - done);
      const std::int64_t first_map = tile.group * convolution_.filters + filters.begin + done;
      const std::int64_t first = first_map % all_filters;
      for (std::int64_t point = 0; point < winograd_points; ++point) {
        const float* const left = weights_ + (point * all_filters + first) * channels;
        const float* const right = operand + point * point_stride(band, channels);
        multiply_here({.rows = count,
                       .columns = odd > 0 ? squares - odd : band.columns,
                       .depth = channels,
                       .left = matrix_at(left, channels),
                       .right = matrix_at(right, band.columns),
                       .streams_left = true,
                       .out = reinterpret_cast<std::byte*>(sums + point * stride),
                       .out_row_stride = band.columns});
        for (std::int64_t row = 0; odd > 0 && row < count; ++row) {
          image_loops_.dots(left + row * channels, operand + odd_start(band, point), odd, channels,
                            sums + point * stride + row * band.columns + squares - odd);
        }
      }
      for (std::int64_t row = 0; row < count; ++row) {
        const float bias = extras_.bias ? data_of<float>(extras_.bias)[first + row] : 0;
        loops_.transform_output(sums + row * band.columns, stride, band.columns, bias, pixels);
        store(band, pixels, first_map + row);
      }
    }
  }

 private:
  // A spare cache line keeps the points from sharing a set of the cache.
  static std::int64_t point_stride(const WinogradBand& band, std::int64_t rows) {
    return rows * band.columns + Unfolding::row_unit;
  }

  [[nodiscard]] std::int64_t odd_start(const WinogradBand& band, std::int64_t point) const {
    return winograd_points * point_stride(band, convolution_.channels) +
           point * ImageLoops<float>::most_dots * convolution_.channels;
  }

  void copy_odd_columns(const WinogradBand& band, std::int64_t channel, float* operand) const {
    const std::int64_t channels = convolution_.channels;
    const std::int64_t squares = band.rows.count * across_;
    const std::int64_t odd = odd_columns(squares, channels);
    for (std::int64_t column = 0; column < odd; ++column) {
      const float* const from = operand + channel * band.columns + squares - odd + column;
      float* const to = operand + column * channels + channel;
      for (std::int64_t point = 0; point < winograd_points; ++point)
        to[odd_start(band, point)] = from[point * point_stride(band, channels)];
    }
  }

  // Where an extent of the map is odd, the last squares reach past it.
  void store(const WinogradBand& band, const float* pixels, std::int64_t map) const {
    const std::int64_t height = convolution_.window.axes[1].places;
    const std::int64_t width = convolution_.window.axes[2].places;
    const std::int64_t top = 2 * band.rows.begin;
    const std::int64_t lines = std::min(2 * band.rows.count, height - top);
    const std::int64_t start = (map * height + top) * width;
    for (std::int64_t line = 0; line < lines; ++line) {
      const float* const from = pixels + 2 * (line % 2 * band.columns + line / 2 * across_);
      std::copy_n(from, width, maps_ + start + line * width);
    }
    if (extras_.finished) (*extras_.finished)(start, lines* width);
  }

  const Convolution& convolution_;
  std::int64_t across_;
  std::vector<WinogradBand> bands_;
  const float* pictures_;
  const float* weights_;
  const ConvolutionExtras& extras_;
  float* maps_;
  ImageLoops<float> image_loops_ = ImageLoops<float>::best();
  WinogradLoops loops_ = WinogradLoops::best();
};

}  // namespace

bool suits_winograd(const Convolution& convolution) {
  constexpr std::int64_t fewest_planes = 16;
  const auto suits = [](const work::WindowAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1 && axis.places >= 6;
  };
  const auto& [deep, down, across] = convolution.window.axes;
  return deep == work::WindowAxis{} && suits(down) && suits(across) &&
         std::min(convolution.channels, convolution.filters) >= fewest_planes;
}

void convolve_by_winograd(KernelContext& context, const Convolution& convolution,
                          const Tensor& pictures, const Tensor& filters,
                          const ConvolutionExtras& extras, Tensor& maps) {
  const Tensor weights = winograd_weights(context, convolution, filters, extras.packs);
  const WinogradProduct product(convolution, pictures, weights, extras, maps);
  const auto prepare = [&](ConvolutionTile tile, std::byte* operand) {
    product.prepare(tile, reinterpret_cast<float*>(operand));
  };
  const auto multiply = [&](ConvolutionTile tile, Part rows, const std::byte* operand) {
    product.multiply(tile, rows, reinterpret_cast<const float*>(operand));
  };
  for_each_tile(context, convolution, product.plan(), prepare, multiply);
}

}  // namespace rondo::ops
