// A tile is some rows along the reduced axis. Folding it combines its second half into its first,
// element by element, until one row is left. So every step is a plain vector loop, whichever axis
// is reduced, and the order of the sums does not depend on the width of a vector.
#include "ops/fold.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/split.hpp"
#include "ops/convert.hpp"
#include "ops/strided.hpp"

namespace rondo::ops {
namespace {

// These sizes set the order of the sums, and so the last bits of the results.
constexpr std::int64_t scratch_bytes = 16384;
constexpr std::int64_t tile_row_bytes = 1024;

struct Folder {
  BinaryLoop combine;
  // Null if the input has the result's dtype.
  UnaryLoop widen;
  std::int64_t in_width;
  std::int64_t width;

  // A tile that needs no widening is halved on its way into the scratch, so twice as much fits.
  [[nodiscard]] std::int64_t tile_elements() const {
    return (widen != nullptr ? 1 : 2) * scratch_bytes / width;
  }

  void fold(const std::byte* in, std::int64_t in_row_elements, std::int64_t rows,
            std::int64_t columns, std::byte* out) const {
    alignas(64) std::array<std::byte, scratch_bytes> storage;
    std::byte* const scratch = storage.data();
    const std::int64_t row_bytes = columns * width;
    const std::int64_t in_row_bytes = in_row_elements * in_width;
    // Rows that adjoin in the input are read in one call.
    const auto for_runs = [&](std::int64_t count, const auto& read) {
      const std::int64_t run = in_row_elements == columns ? count : 1;
      for (std::int64_t row = 0; row < count; row += run) {
        read(in + row * in_row_bytes, scratch + row * row_bytes, run * columns);
      }
    };
    if (widen != nullptr) {
      for_runs(rows, widen);
    } else {
      const std::int64_t pairs = rows / 2;
      rows -= pairs;
      for_runs(pairs, [&](const std::byte* from, std::byte* to, std::int64_t count) {
        combine(from, from + rows * in_row_bytes, to, count);
      });
      if (rows != pairs) {
        std::memcpy(scratch + pairs * row_bytes, in + pairs * in_row_bytes,
                    static_cast<std::size_t>(row_bytes));
      }
    }
    while (rows > 1) {
      const std::int64_t pairs = rows / 2;
      rows -= pairs;
      combine(scratch, scratch + rows * row_bytes, scratch, pairs * columns);
    }
    std::memcpy(out, scratch, static_cast<std::size_t>(row_bytes));
  }

  // Folds a tile that is first computed into the cache.
  void fold_computed(LazyTensor::Read read, std::int64_t first, std::int64_t in_row_elements,
                     std::int64_t rows, std::int64_t columns, std::byte* out) const {
    alignas(64) std::array<std::byte, 2 * scratch_bytes> tile;
    const std::int64_t run = in_row_elements == columns ? rows : 1;
    for (std::int64_t row = 0; row < rows; row += run)
      read(first + row * in_row_elements, run * columns, tile.data() + row * columns * in_width);
    fold(tile.data(), columns, rows, columns, out);
  }
};

// Folds each tile to one row, and so shortens the middle axis to the number of tiles along it.
Tensor fold_tiles(KernelContext& context, const LazyTensor& input, AroundAxis& parts,
                  const Folder& folder, DType dtype) {
  const std::int64_t tile_columns = std::min(parts.inner, tile_row_bytes / folder.width);
  // Even, so that the half that is kept is never the larger one.
  const std::int64_t tile_rows = folder.tile_elements() / tile_columns / 2 * 2;
  const std::int64_t across = block_count(parts.inner, tile_columns);
  const std::int64_t down = block_count(parts.extent, tile_rows);
  Tensor folded = context.allocate(dtype, {parts.outer, down, parts.inner});
  const std::int64_t tile_bytes = std::min(tile_rows, parts.extent) * tile_columns * folder.width;
  const double cost = 40 + (0.03 + input.nanoseconds_each / 4) * static_cast<double>(tile_bytes);
  const Tensor stored = input.read ? Tensor() : input.whole(context);
  context.shard(parts.outer * down * across, cost, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t tile = begin; tile < end; ++tile) {
      const std::int64_t column = tile % across * tile_columns;
      const std::int64_t out_row = tile / across;
      const std::int64_t row = out_row % down * tile_rows;
      const std::int64_t in_row = out_row / down * parts.extent + row;
      const std::int64_t first = in_row * parts.inner + column;
      const std::int64_t rows = std::min(tile_rows, parts.extent - row);
      const std::int64_t columns = std::min(tile_columns, parts.inner - column);
      std::byte* const out =
          folded.mutable_data() + (out_row * parts.inner + column) * folder.width;
      if (stored) {
        folder.fold(stored.data() + first * folder.in_width, parts.inner, rows, columns, out);
      } else {
        folder.fold_computed(*input.read, first, parts.inner, rows, columns, out);
      }
    }
  });
  parts.extent = down;
  return folded;
}

}  // namespace

Tensor fold_axis(KernelContext& context, const LazyTensor& input, AroundAxis parts,
                 Arithmetic operation, DType dtype) {
  if (parts.extent == 1 || input.type.shape.count() == 0)
    return converted(context, input.whole(context), dtype);
  Tensor current;
  // Many tiles that fill hardly a vector each are faster turned over, and folded side by side.
  constexpr std::int64_t small_tile = 32;
  if (parts.extent * parts.inner <= small_tile && parts.outer >= 8) {
    current =
        strided_part(context, input.whole(context), 0, {parts.extent, parts.outer, parts.inner},
                     {parts.inner, parts.extent * parts.inner, 1});
    parts = {1, parts.extent, parts.outer * parts.inner};
  }
  while (parts.extent > 1) {
    const DType from = current ? current.dtype() : input.type.dtype;
    const Folder folder{arithmetic_loop(operation, dtype),
                        from == dtype ? nullptr : cast_loop(from, dtype), width_of(from),
                        width_of(dtype)};
    current = fold_tiles(context, current ? current : input, parts, folder, dtype);
  }
  return current;
}

// Each run of reduced axes is folded as one, the outermost first: its rows are the longest.
Folds folds_of(const Shape& shape, AxisSet reduced) {
  Folds folds;
  AroundAxis parts{.inner = shape.count()};
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    parts.inner /= shape[axis];
    (reduced[axis] ? parts.extent : parts.outer) *= shape[axis];
    if (reduced[axis] && (axis + 1 == shape.rank() || !reduced[axis + 1])) {
      folds.push_back(parts);
      parts.extent = 1;
    }
  }
  return folds;
}

Tensor fold_axes(KernelContext& context, const LazyTensor& input, AxisSet reduced,
                 Arithmetic operation) {
  const DType dtype = accumulator_of(input.type.dtype);
  Tensor current;
  for (const AroundAxis& parts : folds_of(input.type.shape, reduced))
    current = fold_axis(context, current ? current : input, parts, operation, dtype);
  return current ? current : input.whole(context);
}

}  // namespace rondo::ops
