// What a card can be asked to compute, as plain values. Addresses are the card's, and are aligned
// to an element.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <variant>

#include "gpu/work/error_word.hpp"
#include "gpu/work/formulas.hpp"
#include "gpu/work/image_work.hpp"
#include "gpu/work/transformer.hpp"
#include "gpu/work/walk.hpp"
#include "rondo/collective.hpp"
#include "rondo/dtype.hpp"

namespace rondo::work {

/// A step of a collective: `count` elements of the sources, combined in their order, go to every
/// target. A target may be exactly a source. The bits are those of the same step on a CPU.
struct Combine {
  static constexpr std::size_t most_ranks = 16;

  Reduce reduce = Reduce::sum;
  DType dtype = DType::f32;
  std::int64_t count = 0;
  /// Whether the sources are combined in the tree of `Order::pairwise`. None is then a partial.
  bool is_pairwise = false;
  std::size_t source_count = 0;
  std::size_t target_count = 0;
  std::array<const std::byte*, most_ranks> sources{};
  std::array<std::byte*, most_ranks> targets{};
  /// For f16 and bf16: whether the first source, and the targets, are unfinished reductions in f32.
  bool reads_partial = false;
  bool writes_partial = false;
  /// For floats: if it is not 0, the total is divided by it before it is rounded.
  std::int64_t divisor = 0;

  bool operator==(const Combine&) const = default;
};

/// Stands for one of the structs in functions.hpp, as `function<Add>` does.
enum class Function : std::uint8_t {};

/// A function of the inputs' elements at each place. `out` may be exactly an input.
struct Map {
  static constexpr std::size_t most_inputs = 3;

  Function function{};
  /// The dtype of the last input.
  DType dtype = DType::f32;
  /// Which inputs are one element that stands for all.
  std::array<bool, most_inputs> repeated{};
  std::int64_t count = 0;
  /// Null past the function's own.
  std::array<const std::byte*, most_inputs> inputs{};
  std::byte* out = nullptr;
  /// For integers: `Divide` reports the dividend, and `Power` the exponent.
  ErrorWord* error = nullptr;

  bool operator==(const Map&) const = default;
};

/// A map whose inputs lie at the walk's strides, in elements. Along the innermost axis, each is
/// either contiguous or `repeated`.
struct BroadcastMap {
  Map map;
  Walk<Map::most_inputs> walk;

  bool operator==(const BroadcastMap&) const = default;
};

struct Cast {
  DType from = DType::f32;
  DType to = DType::f32;
  std::int64_t count = 0;
  const std::byte* in = nullptr;
  std::byte* out = nullptr;

  bool operator==(const Cast&) const = default;
};

/// Sets elements of `width` bytes to the low ones of `bits`.
struct Fill {
  std::size_t width = 1;
  std::uint64_t bits = 0;
  std::int64_t count = 0;
  std::byte* out = nullptr;

  bool operator==(const Fill&) const = default;
};

/// Sets each element to the formula of its index, converted to `dtype`.
template <class Formula>
struct Generate {
  Formula formula;
  DType dtype = DType::f32;
  std::int64_t count = 0;
  std::byte* out = nullptr;

  bool operator==(const Generate&) const = default;
};

/// Copies rows of `columns` elements, each cut into runs of `run_bytes`. Strides are in elements.
struct Copy {
  static constexpr std::int64_t run_bytes = 16;

  std::size_t width = 1;
  const std::byte* in = nullptr;
  std::byte* out = nullptr;
  std::int64_t columns = 0;
  /// Along a row.
  std::int64_t in_stride = 0;
  std::int64_t out_stride = 0;
  std::int64_t runs = 0;
  /// For each run: where it starts in `in`, in `out`, and in its row.
  Walk<3> walk;

  bool operator==(const Copy&) const = default;
};

/// Copies matrices whose columns are contiguous in `in`, and whose rows are contiguous in `out`.
/// Strides are in elements.
struct Transpose {
  std::size_t width = 1;
  const std::byte* in = nullptr;
  std::byte* out = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// From one column to the next, and from one row to the next.
  std::int64_t in_stride = 0;
  std::int64_t out_stride = 0;
  std::int64_t planes = 1;
  /// For each matrix: where it starts in `in`, and in `out`.
  Walk<2> walk{};

  bool operator==(const Transpose&) const = default;
};

/// The lines along the middle axis of [outer, extent, inner]. No extent is 0.
struct Lines {
  std::int64_t outer = 1;
  std::int64_t extent = 1;
  std::int64_t inner = 1;

  bool operator==(const Lines&) const = default;
};

enum class Statistic : std::uint8_t { sum, mean, min, max, first_greatest, last_greatest };

/// Reduces each line, or each of its chunks, which gives [outer, chunks, inner].
struct Fold {
  /// The most that a summary takes, in words of 64 bits.
  static constexpr std::int64_t summary_words = 2;

  Statistic statistic = Statistic::sum;
  /// The dtype of the reduction's input.
  DType dtype = DType::f32;
  /// Whether `in` has an earlier fold's summaries, and whether `out` gets the statistic itself. A
  /// minimum or a maximum needs no summaries, and always finishes.
  bool reads_summaries = false;
  bool finishes = true;
  /// The elements that go into one result, over all the folds.
  std::int64_t terms = 1;
  Lines lines{};
  std::int64_t chunks = 1;
  const std::byte* in = nullptr;
  std::byte* out = nullptr;

  bool operator==(const Fold&) const = default;
};

/// The softmax of each line, or its logarithm.
struct Softmax {
  /// One integer a line, if `in` is not null. The lines must then be rows. Each gets a loss, and 1
  /// is taken from its label's share. A label that is out of range is reported.
  struct Labels {
    DType dtype = DType::i64;
    const std::byte* in = nullptr;
    std::byte* losses = nullptr;
    ErrorWord* error = nullptr;

    bool operator==(const Labels&) const = default;
  };

  DType dtype = DType::f32;
  bool gives_log = false;
  Lines lines{};
  const std::byte* in = nullptr;
  std::byte* out = nullptr;
  Labels labels{};

  bool operator==(const Softmax&) const = default;
};

/// Divides each row by the root of its mean square plus `epsilon`, and then scales and shifts it.
struct Norm {
  /// As many as a row has elements, or as `in` has.
  struct Weights {
    const std::byte* data = nullptr;
    bool differ_by_row = false;

    bool operator==(const Weights&) const = default;
  };

  DType dtype = DType::f32;
  /// Whether a row's mean is taken from it first.
  bool centers = true;
  double epsilon = 0;
  /// `lines.inner` is 1.
  Lines lines{};
  const std::byte* in = nullptr;
  std::byte* out = nullptr;
  Weights scale{};
  /// The bias's data may be null.
  Weights bias{};

  bool operator==(const Norm&) const = default;
};

/// `count` indices along the middle axis of [outer, extent, inner]. A negative one counts from the
/// end, and one that is out of range names no row.
struct Indexing {
  std::int64_t outer = 1;
  std::int64_t extent = 1;
  std::int64_t inner = 1;
  std::int64_t count = 0;
  const std::int64_t* indices = nullptr;

  bool operator==(const Indexing&) const = default;
};

/// Sets `out`, which is [outer, count, inner], to the rows that are named, and to zero elsewhere.
struct Gather {
  std::size_t width = 1;
  Indexing rows;
  const std::byte* in = nullptr;
  std::byte* out = nullptr;

  bool operator==(const Gather&) const = default;
};

/// A pass of a stable merge sort of indices by the rows that they name. An entry is a row, or -1
/// for none, and the place of its index. Entries are stored as all the rows, then all the places.
struct SortRows {
  /// The sorted runs that become one.
  static constexpr int ways = 16;

  Indexing rows;
  /// Of the runs in `in`: a power of `ways`. For 1, `in` may be null: the indices are read.
  std::int64_t run_length = 1;
  const std::int64_t* in = nullptr;
  std::int64_t* out = nullptr;
  /// With more than one, `in` has that many lists of entries, and each is sorted by itself.
  std::int64_t lists = 1;

  bool operator==(const SortRows&) const = default;
};

/// Sets each row of `sums` that is named to the sum of the rows of `in` that name it. `in` is
/// [outer, count, inner], of floats, and not empty.
struct AddRows {
  DType dtype = DType::f32;
  Indexing rows;
  /// The entries that `SortRows` leaves.
  const std::int64_t* sorted = nullptr;
  const std::byte* in = nullptr;
  std::byte* sums = nullptr;

  bool operator==(const AddRows&) const = default;
};

/// Turns each of `count` tuples of `depth` indices into the number of the row that it names.
struct Locate {
  /// Stands for a tuple with an index that is out of range, which is also reported.
  static constexpr std::int64_t nowhere = INT64_MAX;

  std::int64_t count = 0;
  /// For each tuple: the row that it would name if its indices were 0.
  Walk<1> walk{};
  std::int64_t depth = 0;
  /// For each index of a tuple: the extent of its axis, and the rows from one place to the next.
  std::array<std::int64_t, Shape::max_rank> extents{};
  std::array<std::int64_t, Shape::max_rank> strides{};
  /// Whether a negative index counts from the end.
  bool is_signed = true;
  const std::int64_t* indices = nullptr;
  std::int64_t* rows = nullptr;
  /// `error` may be null.
  ErrorWord* error = nullptr;

  bool operator==(const Locate&) const = default;
};

/// Combines each row of `in`, which is [count, inner], into the row of `out` that it names, in the
/// order of the indices. `rows.outer` is 1, and `in` is not empty.
struct ScatterRows {
  DType dtype = DType::f32;
  /// Whether the last row wins. If not, `dtype` is neither f16 nor bf16.
  bool replaces = true;
  Reduce reduce = Reduce::sum;
  Indexing rows;
  /// The entries that `SortRows` leaves.
  const std::int64_t* sorted = nullptr;
  const std::byte* in = nullptr;
  std::byte* out = nullptr;

  bool operator==(const ScatterRows&) const = default;
};

/// Makes a list of entries for `SortRows` of each line. An entry's row orders it as its element.
struct SortKeys {
  /// f64, i64 or u64.
  DType dtype = DType::f64;
  bool is_descending = false;
  Lines lines{};
  const std::byte* in = nullptr;
  std::int64_t* out = nullptr;

  bool operator==(const SortKeys&) const = default;
};

/// Running sums or products within each chunk of each line.
struct Scan {
  static constexpr std::int64_t chunk = 128;

  [[nodiscard]] constexpr std::int64_t chunks() const { return (lines.extent + chunk - 1) / chunk; }

  /// f64, or an integer of 64 bits.
  DType dtype = DType::f64;
  bool multiplies = false;
  /// Whether an element is left out of its own result.
  bool is_exclusive = false;
  /// Whether a line, and the count of its chunks, start at its last element.
  bool is_reversed = false;
  Lines lines{};
  const std::byte* in = nullptr;
  /// Each of `out`, `carries` and `totals` may be null. `carries` has what comes before each chunk,
  /// and `totals` gets what each chunk ends with. Both are [outer, chunks, inner].
  std::byte* out = nullptr;
  const std::byte* carries = nullptr;
  std::byte* totals = nullptr;

  bool operator==(const Scan&) const = default;
};

/// Elementwise steps over inputs that broadcast. A value is held as an f32, after it has been
/// rounded to its own dtype. A result may be exactly an input, but not a scalar that a later step
/// reads.
struct Chain {
  static constexpr std::size_t most_registers = 8;
  static constexpr std::size_t most_scalars = 16;
  static constexpr std::size_t most_steps = 48;
  static constexpr std::size_t most_results = 8;
  /// An operand is a register, the latest step's value, or a scalar counted from `first_scalar`.
  static constexpr std::uint8_t latest = most_registers;
  static constexpr std::uint8_t first_scalar = latest + 1;
  static constexpr std::uint8_t none = 0xff;

  struct Input {
    bool operator==(const Input&) const = default;

    const std::byte* data = nullptr;
    DType dtype = DType::f32;
  };
  struct Step {
    bool operator==(const Step&) const = default;

    /// Without one, it converts its first operand.
    bool has_function = false;
    Function function{};
    DType dtype = DType::f32;
    std::array<std::uint8_t, 3> operands{latest, latest, latest};
    /// The register and the result that get its value.
    std::uint8_t kept_in = none;
    std::uint8_t result = none;
  };

  bool operator==(const Chain&) const = default;

  std::size_t input_count = 0;
  std::size_t register_count = 0;
  std::size_t step_count = 0;
  /// The results are dense: this many rows of the walk's innermost axis.
  std::int64_t rows = 0;
  /// Each is loaded into the register of its own index, before the first step.
  std::array<Input, most_registers> inputs{};
  /// Each is one element that stands for all.
  std::array<Input, most_scalars> scalars{};
  std::array<std::byte*, most_results> results{};
  std::array<Step, most_steps> steps{};
  /// The inputs' strides, in elements. Along the innermost axis each is 0 or 1.
  Walk<most_registers> walk;
};

/// The arguments of BLAS's strided, batched GEMM, with an alpha of 1. Matrices are column-major: C
/// is m by n, and once they are transposed A is m by k and B is k by n. No size is 0.
struct Gemm {
  struct Factor {
    const std::byte* data = nullptr;
    bool is_transposed = false;
    std::int64_t leading = 0;
    /// From one matrix of the batch to the next, in elements.
    std::int64_t stride = 0;

    bool operator==(const Factor&) const = default;
  };

  /// What a card's grid has room for, along the axis that cuBLASLt gives to the batch.
  static constexpr std::int64_t most_matrices = 65535;

  [[nodiscard]] constexpr bool has_epilogue() const { return bias != nullptr || has_relu; }

  DType dtype = DType::f32;
  /// `dtype`, or f32 for f16 and bf16.
  DType c_dtype = DType::f32;
  bool allows_tf32 = false;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t batch = 1;
  Factor a;
  Factor b;
  std::byte* c = nullptr;
  std::int64_t c_leading = 0;
  std::int64_t c_stride = 0;
  /// Whether beta is 1, and not 0.
  bool adds_to_c = false;
  /// The epilogue, which needs floats and one dense C. The bias has m elements of C's dtype, and
  /// is added to each column before the one rounding. The Relu comes last, and may give 0 for NaN.
  const std::byte* bias = nullptr;
  bool has_relu = false;

  bool operator==(const Gemm&) const = default;
};

/// out = alpha * products + beta * addend, for row-major matrices. `out` may be `products`, which
/// are f32 for f16 and bf16. The addend may be null.
struct ScaleAndAdd {
  DType dtype = DType::f32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  double alpha = 1;
  double beta = 1;
  const std::byte* products = nullptr;
  const std::byte* addend = nullptr;
  std::int64_t addend_row_stride = 0;
  std::int64_t addend_column_stride = 0;
  std::byte* out = nullptr;

  bool operator==(const ScaleAndAdd&) const = default;
};

/// Reports the first element that is not from `lowest` to `highest`.
struct Check {
  /// bool or i64.
  DType dtype = DType::i64;
  std::int64_t count = 0;
  const std::byte* in = nullptr;
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  ErrorWord* error = nullptr;

  bool operator==(const Check&) const = default;
};

/// A small copy to or from pinned memory, which as a kernel can be part of a graph.
struct Move {
  std::int64_t bytes = 0;
  const std::byte* in = nullptr;
  std::byte* out = nullptr;

  bool operator==(const Move&) const = default;
};

/// If any of the words is set, sets `gate`, which is on the card, and `record`, which is pinned.
struct CloseGate {
  std::int64_t count = 0;
  const ErrorWord* words = nullptr;
  std::uint32_t* gate = nullptr;
  std::uint32_t* record = nullptr;

  bool operator==(const CloseGate&) const = default;
};

using Work =
    std::variant<Combine, Map, BroadcastMap, Cast, Fill, Generate<Listed>, Generate<Steps<double>>,
                 Generate<Steps<std::uint64_t>>, Generate<Uniform>, Generate<Normal>, Copy,
                 Transpose, Fold, Softmax, Norm, Widen, Linear, Rotary, Attention, AttentionGrad,
                 Gather, SortRows, AddRows, Locate, ScatterRows, SortKeys, Scan, Chain, Gemm,
                 ScaleAndAdd, Check, Move, CloseGate, Unfold, OverlapAdd, Pool, Unpool,
                 ResizeWeights, Resample>;
static_assert(sizeof(Work) < 2048);

}  // namespace rondo::work
