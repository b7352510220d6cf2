// A convolution's products on a CPU, over tiles that are unfolded as they are needed.
#include <algorithm>
#include <type_traits>
#include <utility>
#include <vector>

#include "gpu/work/elements.hpp"
#include "op/vector/loops.hpp"
#include "ops/image/convolution.hpp"
#include "ops/image/loops.hpp"
#include "ops/image/tiles.hpp"
#include "ops/strided.hpp"
#include "ops/support.hpp"

namespace rondo::ops {
namespace {

// A product reads an operand in place if a panel of it, up to 256 rows, takes a quarter of the
// second-level cache. The whole tile should take no more than half.
std::int64_t places_a_tile(std::int64_t rows, DType dtype) {
  constexpr std::int64_t panel_bytes = 256 << 10;
  constexpr std::int64_t unit = ProductTile::column_unit;
  const std::int64_t panel = std::min(rows, std::max<std::int64_t>(rows / 2, 256));
  const std::int64_t places = panel_bytes / width_of(dtype) / panel;
  return std::clamp<std::int64_t>(places / unit, 1, 15) * unit;
}

template <class T>
std::byte* out_at(T* data) {
  return reinterpret_cast<std::byte*>(data);
}

// A tile's operand has the unfolded rows, and then a copy of each odd column.
template <class T>
void convolve_tiles(KernelContext& context, const Convolution& convolution, const T* pictures,
                    const T* filters, const ConvolutionExtras& extras, T* maps) {
  const work::Window& window = convolution.window;
  const std::int64_t depth = convolution.depth();
  const std::int64_t places = window.places();
  const std::vector<Unfolding> parts = unfoldings_of(window, places_a_tile(depth, dtype_of<T>));
  const ImageLoops<T> loops = ImageLoops<T>::best();
  const T* const bias = extras.bias ? data_of<T>(extras.bias) : nullptr;
  const std::int64_t size = convolution.channels * largest_size(parts);

  const auto prepare = [&](ConvolutionTile tile, std::byte* operand) {
    const Unfolding& part = parts[tile.part];
    const std::int64_t plane = tile.group * convolution.channels;
    T* const rows = work::as<T>(operand);
    loops.unfold(part, pictures + plane * part.plane_stride, convolution.channels, 0, rows);
    const std::int64_t odd = odd_columns(part.places.count, depth);
    T* const columns = rows + size;
    for (std::int64_t row = 0; odd > 0 && row < depth; ++row) {
      const T* const last = rows + row * part.row_stride + part.places.count - odd;
      for (std::int64_t column = 0; column < odd; ++column)
        columns[column * depth + row] = last[column];
    }
  };
  const auto multiply = [&](ConvolutionTile tile, Part rows, const std::byte* operand) {
    const Unfolding& part = parts[tile.part];
    const std::int64_t filter = tile.group % convolution.groups * convolution.filters + rows.begin;
    const std::int64_t start =
        (tile.group * convolution.filters + rows.begin) * places + part.places.begin;
    const std::int64_t odd = odd_columns(part.places.count, depth);
    const Product product{.dtype = dtype_of<T>,
                          .rows = rows.count,
                          .columns = part.places.count - odd,
                          .depth = depth,
                          .left = matrix_at(filters + filter * depth, depth),
                          .right = {operand, part.row_stride, 1},
                          .streams_left = true,
                          .addend = bias != nullptr ? matrix_at(bias + filter, 1, 0) : Matrix{},
                          .out = out_at(maps + start),
                          .out_row_stride = places};
    multiply_here(product, [&](Part done) {
      for (std::int64_t row = done.begin; odd > 0 && row < done.begin + done.count; ++row) {
        T* const out = maps + start + row * places + product.columns;
        loops.dots(filters + (filter + row) * depth, work::as<T>(operand) + size, odd, depth, out);
        for (std::int64_t at = 0; bias != nullptr && at < odd; ++at) out[at] += bias[filter + row];
      }
      if (!extras.finished) return;
      const OnFinished& finished = *extras.finished;
      if (parts.size() == 1) return finished(start + done.begin * places, done.count * places);
      for (std::int64_t row = done.begin; row < done.begin + done.count; ++row)
        finished(start + row * places, part.places.count);
    });
  };
  const std::int64_t spare =
      block_count(ImageLoops<T>::most_dots * depth, Unfolding::row_unit) * Unfolding::row_unit;
  const TilePlan plan{dtype_of<T>, parts.size(), size + spare, size};
  for_each_tile(context, convolution, plan, prepare, multiply);
}

// Blocks of a group's channels that unfold to a few hundred rows. One thread takes each.
struct ChannelBlocks {
  explicit ChannelBlocks(const Convolution& convolution)
      : channels(convolution.channels),
        count(std::min(block_count(convolution.depth(), 384), channels)),
        most_rows(block_count(channels, count) * convolution.window.taps()) {}

  [[nodiscard]] Part at(std::int64_t unit) const {
    return part_of(channels, std::size_t(count), std::size_t(unit % count));
  }

  std::int64_t channels;
  std::int64_t count;
  std::int64_t most_rows;
};

template <class T>
void spread_tiles(KernelContext& context, const Convolution& convolution, const T* maps,
                  const T* filters, const T* bias, T* pictures) {
  const work::Window& window = convolution.window;
  const ChannelBlocks blocks(convolution);
  const std::vector<Unfolding> parts =
      unfoldings_of(window, places_a_tile(blocks.most_rows, dtype_of<T>));
  const auto overlap_add = ImageLoops<T>::best().overlap_add;
  const auto spread = [&](std::int64_t group, Part channels, T* rows) {
    const std::int64_t own = group % convolution.groups;
    T* const planes =
        pictures + (group * convolution.channels + channels.begin) * window.elements();
    for (std::int64_t plane = 0; plane < channels.count; ++plane) {
      const std::int64_t channel = own * convolution.channels + channels.begin + plane;
      std::fill_n(planes + plane * window.elements(), window.elements(),
                  bias != nullptr ? bias[channel] : 0);
    }
    const T* const weights =
        filters + own * convolution.filters * convolution.depth() + channels.begin * window.taps();
    const T* const terms = maps + group * convolution.filters * window.places();
    for (const Unfolding& part : parts) {
      multiply_here({.dtype = dtype_of<T>,
                     .rows = channels.count * window.taps(),
                     .columns = part.places.count,
                     .depth = convolution.filters,
                     .left = matrix_at(weights, 1, convolution.depth()),
                     .right = matrix_at(terms + part.places.begin, window.places()),
                     .out = out_at(rows),
                     .out_row_stride = part.row_stride});
      overlap_add(part, rows, channels.count, planes);
    }
  };
  const double cost =
      product_cost(dtype_of<T>, blocks.most_rows * window.places(), convolution.filters + 32);
  context.shard(convolution.images * convolution.groups * blocks.count, cost,
                [&](std::int64_t begin, std::int64_t end) {
                  Tensor rows(dtype_of<T>, {blocks.at(0).count * largest_size(parts)});
                  for (std::int64_t unit = begin; unit < end; ++unit)
                    spread(unit / blocks.count, blocks.at(unit), mutable_data_of<T>(rows));
                });
}

// With strides of 1, going back is a convolution with the filters turned round.
Convolution reversed(const Convolution& convolution) {
  Convolution back = convolution;
  std::swap(back.channels, back.filters);
  for (work::WindowAxis& axis : back.window.axes) {
    std::swap(axis.extent, axis.places);
    axis.pad_before = (axis.taps - 1) * axis.dilation - axis.pad_before;
  }
  return back;
}

template <class T>
Tensor reversed_filters(KernelContext& context, const Convolution& convolution, const T* filters) {
  const std::int64_t taps = convolution.window.taps();
  const std::int64_t channels = convolution.groups * convolution.channels;
  Tensor turned = context.allocate(dtype_of<T>, {channels, convolution.filters, taps});
  T* const out = mutable_data_of<T>(turned);
  const auto cost = static_cast<double>(convolution.filters * taps);
  context.shard(channels, cost, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t channel = begin; channel < end; ++channel) {
      const std::int64_t first = channel / convolution.channels * convolution.filters;
      const T* const column = filters + channel % convolution.channels * taps;
      for (std::int64_t filter = 0; filter < convolution.filters; ++filter) {
        const T* const from = column + (first + filter) * convolution.depth();
        std::reverse_copy(from, from + taps, out + (channel * convolution.filters + filter) * taps);
      }
    }
  });
  return turned;
}

// Gives [shares, groups, depth, filters]: the sum over each share of the pictures' tiles. That way
// round, a product transposes the maps and not the unfolded pictures, which are larger.
template <class T>
Tensor correlate_shares(KernelContext& context, const Convolution& convolution, const T* pictures,
                        const T* maps) {
  constexpr std::int64_t enough_units = 16;
  const work::Window& window = convolution.window;
  const ChannelBlocks blocks(convolution);
  const std::vector<Unfolding> parts =
      unfoldings_of(window, places_a_tile(blocks.most_rows, dtype_of<T>));
  const std::int64_t tiles = convolution.images * std::ssize(parts);
  const std::int64_t units = convolution.groups * blocks.count;
  const std::int64_t shares = std::min(block_count(enough_units, units), tiles);
  const std::int64_t width = convolution.filters;
  Tensor sums =
      context.allocate(dtype_of<T>, {shares, convolution.groups, convolution.depth(), width});
  const auto unfold = ImageLoops<T>::best().unfold;
  const BinaryLoop add = arithmetic_loop(Arithmetic::add, dtype_of<T>);

  const auto sum_share = [&](std::int64_t unit, T* rows, std::byte* terms) {
    const Part channels = blocks.at(unit);
    const Part share = part_of(tiles, std::size_t(shares), std::size_t(unit / units));
    const std::int64_t first_row =
        unit / blocks.count * convolution.depth() + channels.begin * window.taps();
    const std::int64_t height = channels.count * window.taps();
    std::byte* const total = out_at(mutable_data_of<T>(sums) + first_row * width);
    for (std::int64_t tile = share.begin; tile < share.begin + share.count; ++tile) {
      const Unfolding& part = parts[std::size_t(tile % std::ssize(parts))];
      const std::int64_t group =
          tile / std::ssize(parts) * convolution.groups + unit % units / blocks.count;
      const std::int64_t plane = group * convolution.channels + channels.begin;
      unfold(part, pictures + plane * window.elements(), channels.count, 0, rows);
      const T* const map = maps + group * width * window.places() + part.places.begin;
      multiply_here({.dtype = dtype_of<T>,
                     .rows = height,
                     .columns = width,
                     .depth = part.places.count,
                     .left = matrix_at(rows, part.row_stride),
                     .right = matrix_at(map, 1, window.places()),
                     .out = tile == share.begin ? total : terms,
                     .out_row_stride = width});
      if (tile != share.begin) add(total, terms, total, height * width);
    }
  };
  const double cost = product_cost(dtype_of<T>, blocks.most_rows * (width + 16),
                                   convolution.images * window.places() / shares);
  context.shard(shares * units, cost, [&](std::int64_t begin, std::int64_t end) {
    Tensor rows(dtype_of<T>, {blocks.at(0).count * largest_size(parts)});
    Tensor terms(dtype_of<T>, {blocks.most_rows, width});
    for (std::int64_t unit = begin; unit < end; ++unit)
      sum_share(unit, mutable_data_of<T>(rows), terms.mutable_data());
  });
  return sums;
}

}  // namespace

void convolve_on_cpu(KernelContext& context, const Convolution& convolution, const Tensor& pictures,
                     const Tensor& filters, const ConvolutionExtras& extras, Tensor& maps) {
  if (maps.dtype() == DType::f32 && suits_depthwise(convolution))
    return convolve_depthwise(context, convolution, pictures, filters, extras, maps);
  if (maps.dtype() == DType::f32 && suits_winograd(convolution))
    return convolve_by_winograd(context, convolution, pictures, filters, extras, maps);
  if (maps.dtype() == DType::f32 && suits_direct(convolution))
    return convolve_directly(context, convolution, pictures, filters, extras, maps);
  work::visit_wide_float(maps.dtype(), [&]<class T>(std::type_identity<T>) {
    convolve_tiles(context, convolution, data_of<T>(pictures), data_of<T>(filters), extras,
                   mutable_data_of<T>(maps));
  });
}

void convolve_back_on_cpu(KernelContext& context, const Convolution& convolution,
                          const Tensor& maps, const Tensor& filters,
                          const ConvolutionExtras& extras, Tensor& pictures) {
  const auto is_dense = [](const work::WindowAxis& axis) { return axis.stride == 1; };
  work::visit_wide_float(maps.dtype(), [&]<class T>(std::type_identity<T>) {
    if (std::ranges::all_of(convolution.window.axes, is_dense)) {
      const Tensor turned = reversed_filters(context, convolution, data_of<T>(filters));
      return convolve_on_cpu(context, reversed(convolution), maps, turned, {extras.bias}, pictures);
    }
    spread_tiles(context, convolution, data_of<T>(maps), data_of<T>(filters),
                 extras.bias ? data_of<T>(extras.bias) : nullptr, mutable_data_of<T>(pictures));
  });
}

void correlate_on_cpu(KernelContext& context, const Convolution& convolution,
                      const Tensor& pictures, const Tensor& maps, Tensor& filters) {
  Tensor sums;
  if (maps.dtype() == DType::f32 && suits_direct_correlation(convolution)) {
    sums = correlate_directly(context, convolution, pictures, maps);
  } else {
    work::visit_wide_float(maps.dtype(), [&]<class T>(std::type_identity<T>) {
      sums = correlate_shares(context, convolution, data_of<T>(pictures), data_of<T>(maps));
    });
  }
  const BinaryLoop add = arithmetic_loop(Arithmetic::add, sums.dtype());
  const std::int64_t width = width_of(sums.dtype());
  const std::int64_t shares = sums.shape()[0];
  const std::int64_t count = filters.count();
  context.shard(count, 0.1 * static_cast<double>(shares),
                [&](std::int64_t begin, std::int64_t end) {
                  std::byte* const total = sums.mutable_data() + begin * width;
                  for (std::int64_t share = 1; share < shares; ++share)
                    add(total, total + share * count * width, total, end - begin);
                });
  const Shape shape{convolution.groups, convolution.filters, convolution.depth()};
  copy_strided(context, shape, width, sums.data(), {shape[1] * shape[2], 1, shape[1]},
               filters.mutable_data(), strides_of(shape));
}

}  // namespace rondo::ops
