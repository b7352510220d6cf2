#include "ops/image/pooling.hpp"

#include <algorithm>
#include <limits>
#include <optional>
#include <type_traits>
#include <vector>

#include "gpu/work/elements.hpp"
#include "ops/image/loops.hpp"
#include "ops/support.hpp"

namespace rondo::ops {
namespace {

// The rows of a part stay in the first-level cache.
std::vector<Unfolding> pooled_parts(const work::Window& window) {
  constexpr std::int64_t cached_elements = 4096;
  const std::int64_t units = block_count(cached_elements, window.taps() * Unfolding::row_unit);
  return unfoldings_of(window, units * Unfolding::row_unit);
}

template <class T>
std::vector<T> divisors_of(const work::Window& window, work::PoolKind kind) {
  std::vector<T> divisors(kind.averages ? std::size_t(window.places()) : 0);
  for (std::int64_t place = 0; place < std::ssize(divisors); ++place)
    divisors[place] = static_cast<T>(window.divisor(window.place_at(place), kind.counts_padding));
  return divisors;
}

// Turns the tap that has won at a place into an element of the plane.
class Winners {
 public:
  explicit Winners(const work::Window& window) : window_(window) {
    const auto offset = [&](const work::Window::Point& place, const work::Window::Point& tap) {
      // Far into the padding the sum may wrap, and it wraps back for a tap on the picture.
      std::uint64_t element = 0;
      for (std::size_t axis = 0; axis < work::Window::rank; ++axis) {
        element = element * std::uint64_t(window.axes[axis].extent) +
                  std::uint64_t(window.axes[axis].source(place[axis], tap[axis]));
      }
      return element;
    };
    for (std::int64_t place = 0; place < window.places(); ++place)
      origins_.push_back(offset(window.place_at(place), {}));
    for (std::int64_t tap = 0; tap < window.taps(); ++tap)
      offsets_.push_back(offset({}, window.tap_at(tap)) - origins_[0]);
  }

  // Where no tap has won, the first on the picture does. Gives -1 if there is none.
  [[nodiscard]] std::int64_t element(std::int64_t place, std::int64_t tap) const {
    if (tap >= 0) return static_cast<std::int64_t>(origins_[place] + offsets_[tap]);
    const work::Window::Point point = window_.place_at(place);
    work::Window::Point first{};
    for (std::size_t axis = 0; axis < work::Window::rank; ++axis) {
      const work::WindowAxis::Taps inside = window_.axes[axis].taps_inside(point[axis], false);
      if (inside.first == inside.end) return -1;
      first[axis] = inside.first;
    }
    return window_.source(point, first);
  }

 private:
  const work::Window& window_;
  std::vector<std::uint64_t> origins_;
  std::vector<std::uint64_t> offsets_;
};

template <class T>
void write_indices(const work::Pool& pool, const Winners& winners, std::int64_t plane, Part places,
                   const T* taps) {
  const std::int64_t start = plane * pool.window.elements();
  std::int64_t* const indices = pool.indices + plane * pool.window.places() + places.begin;
  for (std::int64_t at = 0; at < places.count; ++at) {
    std::int64_t element = winners.element(places.begin + at, static_cast<std::int64_t>(taps[at]));
    if (element >= 0 && pool.kind.is_column_major) element = pool.window.column_major(element);
    indices[at] = element < 0 ? element : start + element;
  }
}

template <class T>
void pool_planes(KernelContext& context, const work::Pool& pool) {
  const work::Window& window = pool.window;
  const std::vector<Unfolding> parts = pooled_parts(window);
  const std::vector<T> divisors = divisors_of<T>(window, pool.kind);
  const auto winners = pool.indices != nullptr ? std::optional(Winners(window)) : std::nullopt;
  const ImageLoops<T> loops = ImageLoops<T>::best();
  const T padding = pool.kind.averages ? 0 : -std::numeric_limits<T>::infinity();
  const std::int64_t size = largest_size(parts);
  const double cost = 20 + 0.2 * static_cast<double>(size * std::ssize(parts));
  context.shard(pool.planes, cost, [&](std::int64_t begin, std::int64_t end) {
    Tensor scratch(dtype_of<T>, {size + size / window.taps()});
    T* const rows = mutable_data_of<T>(scratch);
    T* const taps = rows + size;
    for (std::int64_t plane = begin; plane < end; ++plane) {
      for (const Unfolding& part : parts) {
        loops.unfold(part, work::as<T>(pool.in) + plane * window.elements(), 1, padding, rows);
        T* const out = work::as<T>(pool.out) + plane * window.places() + part.places.begin;
        if (pool.kind.averages) {
          loops.average(part, rows, divisors.data() + part.places.begin, out);
          continue;
        }
        loops.maximum(part, rows, out, taps);
        if (winners) write_indices(pool, *winners, plane, part.places, taps);
      }
    }
  });
}

template <class T>
void halve_planes(KernelContext& context, const work::Pool& pool) {
  const work::Window& window = pool.window;
  const auto square_maxima = ImageLoops<T>::best().square_maxima;
  const double cost = 0.15 * static_cast<double>(window.elements());
  context.shard(pool.planes, cost, [&](std::int64_t begin, std::int64_t end) {
    square_maxima(window, work::as<T>(pool.in) + begin * window.elements(), end - begin,
                  work::as<T>(pool.out) + begin * window.places());
  });
}

template <class T>
void spread_averages(KernelContext& context, const work::Unpool& unpool) {
  const work::Window& window = unpool.window;
  const std::vector<Unfolding> parts = pooled_parts(window);
  const std::vector<T> divisors = divisors_of<T>(window, unpool.kind);
  const auto overlap_add = ImageLoops<T>::best().overlap_add;
  const std::int64_t size = largest_size(parts);
  const double cost = 20 + 0.6 * static_cast<double>(size * std::ssize(parts));
  context.shard(unpool.planes, cost, [&](std::int64_t begin, std::int64_t end) {
    std::vector<T> rows(static_cast<std::size_t>(size));
    for (std::int64_t plane = begin; plane < end; ++plane) {
      const T* const in = work::as<T>(unpool.in) + plane * window.places();
      T* const out = work::as<T>(unpool.out) + plane * window.elements();
      std::fill_n(out, window.elements(), 0);
      for (const Unfolding& part : parts) {
        const auto [first, count] = part.places;
        for (std::int64_t at = 0; at < count; ++at)
          rows[at] = in[first + at] / divisors[first + at];
        for (std::int64_t tap = 1; tap < part.taps; ++tap)
          std::copy_n(rows.data(), count, rows.data() + tap * part.row_stride);
        overlap_add(part, rows.data(), 1, out);
      }
    }
  });
}

template <class T>
void spread_maxima(KernelContext& context, const work::Unpool& unpool) {
  const std::int64_t elements = unpool.window.elements();
  const std::int64_t places = unpool.window.places();
  const T* const in = work::as<T>(unpool.in);
  T* const out = work::as<T>(unpool.out);
  const double cost = 0.1 * static_cast<double>(elements) + static_cast<double>(places);
  context.shard(unpool.planes, cost, [&](std::int64_t begin, std::int64_t end) {
    std::fill(out + begin * elements, out + end * elements, 0);
    for (std::int64_t at = begin * places; at < end * places; ++at) {
      if (unpool.indices[at] >= 0) out[unpool.indices[at]] += in[at];
    }
  });
}

}  // namespace

void run_on_cpu(KernelContext& context, const work::Pool& pool) {
  const bool halves = !pool.kind.averages && pool.indices == nullptr && is_halving(pool.window);
  work::visit_wide_float(pool.dtype, [&]<class T>(std::type_identity<T>) {
    halves ? halve_planes<T>(context, pool) : pool_planes<T>(context, pool);
  });
}

void run_on_cpu(KernelContext& context, const work::Unpool& unpool) {
  work::visit_wide_float(unpool.dtype, [&]<class T>(std::type_identity<T>) {
    unpool.kind.averages ? spread_averages<T>(context, unpool) : spread_maxima<T>(context, unpool);
  });
}

bool is_halving(const work::Window& window) {
  const auto halves = [](const work::WindowAxis& axis) {
    return axis.taps == 2 && axis.stride == 2 && axis.dilation == 1 && axis.pad_before == 0 &&
           axis.places == axis.extent / 2;
  };
  const auto& [deep, down, across] = window.axes;
  return deep == work::WindowAxis{} && halves(down) && halves(across);
}

void spread_halved_maxima(KernelContext& context, const work::Unpool& unpool,
                          const std::byte* pictures) {
  const work::Window& window = unpool.window;
  const double cost = 0.3 * static_cast<double>(window.elements());
  work::visit_wide_float(unpool.dtype, [&]<class T>(std::type_identity<T>) {
    const auto spread_squares = ImageLoops<T>::best().spread_squares;
    context.shard(unpool.planes, cost, [&](std::int64_t begin, std::int64_t end) {
      spread_squares(window, work::as<T>(pictures) + begin * window.elements(),
                     work::as<T>(unpool.in) + begin * window.places(), end - begin,
                     work::as<T>(unpool.out) + begin * window.elements());
    });
  });
}

}  // namespace rondo::ops
