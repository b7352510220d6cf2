// The C API, for C11 and for other languages' bindings. These rules hold throughout:
//
// - A function that can fail gives null for success, or else an error that the caller releases.
//   It then has written no output, and taken over nothing. Callbacks report in the same way.
// - A handle that is written to an output is the caller's to release, unless it is called lent.
//   Arguments are only read during the call, unless the comment says otherwise.
// - A pointer may be null only where that is said, or where it points to no elements. The outputs
//   of an `inspect` function may be too.
// - In a struct that starts with `size`, set that to its sizeof. Zero gives each other member its
//   default, and a null pointer to options gives them all theirs.
// - Handles are safe to share among threads, except calls and replicas.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "rondo/export.h"

// NOLINTBEGIN(modernize-use-using, readability-identifier-naming)
#ifdef __cplusplus
extern "C" {
#endif

// Handles and errors.

typedef struct rondo_call rondo_call;
typedef struct rondo_error rondo_error;
typedef struct rondo_function rondo_function;
typedef struct rondo_future rondo_future;
typedef struct rondo_graph rondo_graph;
typedef struct rondo_handler rondo_handler;
typedef struct rondo_placement rondo_placement;
typedef struct rondo_program rondo_program;
typedef struct rondo_replica rondo_replica;
typedef struct rondo_runtime rondo_runtime;
typedef struct rondo_tensor rondo_tensor;
typedef struct rondo_value rondo_value;
typedef struct rondo_variable rondo_variable;

/// Add and drop a reference to a handle of any type. Retaining a lent handle makes it the caller's
/// too. Both ignore null.
RONDO_API void rondo_retain(const void* handle);
RONDO_API void rondo_release(const void* handle);

/// Lets go of the caller's `data` once Rondo is done with it: one time, on any thread. Wherever one
/// is taken, it may be null.
typedef void (*rondo_cleanup)(void* data);

typedef int32_t rondo_code;
enum {
  RONDO_OK,
  RONDO_INVALID_ARGUMENT,
  RONDO_NOT_FOUND,
  RONDO_FAILED_PRECONDITION,
  RONDO_OUT_OF_RANGE,
  RONDO_DEADLOCK,
  RONDO_DEADLINE_EXCEEDED,
  RONDO_CANCELLED,
  RONDO_RESOURCE_EXHAUSTED,
  RONDO_UNAVAILABLE,
  RONDO_UNIMPLEMENTED,
  RONDO_INTERNAL
};

/// Makes an error for a callback to return. It never gives null.
RONDO_API rondo_error* rondo_error_create(rondo_code code, const char* message);
/// For null, `rondo_error_code` gives RONDO_OK and `rondo_error_message` gives "". The message
/// lasts as long as the error.
RONDO_API rondo_code rondo_error_code(const rondo_error* error);
RONDO_API const char* rondo_error_message(const rondo_error* error);
/// If a process has died, frozen or ended its runtime: the ranks that it had among the runtime's
/// devices. Gives their number, which for any other error, and for null, is 0. `ranks` may be null;
/// the list lasts as long as the error. Others may be lost too.
RONDO_API size_t rondo_error_lost_ranks(const rondo_error* error, const size_t** ranks);

/// The version of the library that is linked, as `major.minor.patch`.
RONDO_API const char* rondo_version(void);

// Devices and groups.

typedef int32_t rondo_device_kind;
enum { RONDO_CPU, RONDO_GPU };

typedef struct rondo_device {
  rondo_device_kind kind;
  int32_t index;
} rondo_device;

/// A placement is one device, or a group: a named list, in which a member's place is its rank.
RONDO_API rondo_error* rondo_placement_device(rondo_device device, rondo_placement** placement);
RONDO_API rondo_error* rondo_placement_group(const char* name, const rondo_device* devices,
                                             size_t count, rondo_placement** group);
/// The name is null for one device. It and the list last as long as the placement.
RONDO_API rondo_error* rondo_placement_inspect(const rondo_placement* placement, const char** name,
                                               const rondo_device** devices, size_t* count);

// Tensors: contiguous, row-major and immutable. They may outlive a runtime.

typedef int32_t rondo_dtype;
enum {
  RONDO_F16,
  RONDO_BF16,
  RONDO_F32,
  RONDO_F64,
  RONDO_I8,
  RONDO_I16,
  RONDO_I32,
  RONDO_I64,
  RONDO_U8,
  RONDO_U16,
  RONDO_U32,
  RONDO_U64,
  /// A byte that holds 0 or 1.
  RONDO_BOOL
};

/// In a value's type: an extent, or a number of axes, that depends on data.
enum { RONDO_UNKNOWN = -1 };

typedef struct rondo_type {
  rondo_dtype dtype;
  /// 0 for a scalar.
  int32_t axes;
  const int64_t* shape;
} rondo_type;

/// A copy of the elements.
RONDO_API rondo_error* rondo_tensor_create(const void* elements, rondo_type type,
                                           rondo_tensor** tensor);
/// No copy. Rondo never writes to the elements, and the caller must not until `cleanup` is called.
RONDO_API rondo_error* rondo_tensor_borrow(const void* elements, rondo_type type,
                                           rondo_cleanup cleanup, void* data,
                                           rondo_tensor** tensor);

/// Says that the caller's memory is on a card.
typedef struct rondo_gpu_memory {
  int32_t card;
  /// If `has_stream` is set, Rondo waits for the work that is queued on `stream`, a `cudaStream_t`
  /// that lasts as long as the loan. If not, that work must have finished.
  bool has_stream;
  void* stream;
} rondo_gpu_memory;

RONDO_API rondo_error* rondo_tensor_borrow_gpu(const void* elements, rondo_type type,
                                               rondo_gpu_memory where, rondo_cleanup cleanup,
                                               void* data, rondo_tensor** tensor);
/// The shape and the elements last as long as the tensor. On a card, the address is the card's.
RONDO_API rondo_error* rondo_tensor_inspect(const rondo_tensor* tensor, rondo_type* type,
                                            const void** elements);
/// The card that holds the elements, or -1 if the host does.
RONDO_API rondo_error* rondo_tensor_card(const rondo_tensor* tensor, int32_t* card);
/// Gives `tensor` itself if the host holds it, or else a copy from the card, which it waits for.
RONDO_API rondo_error* rondo_tensor_to_host(const rondo_tensor* tensor, rondo_tensor** on_host);

struct DLManagedTensor;

/// Borrows the memory, as `rondo_tensor_borrow` does, and takes `managed` over: its deleter is the
/// cleanup. Strided memory, and any device but the CPU and CUDA, is refused. On a card, Rondo waits
/// for CUDA's default stream.
RONDO_API rondo_error* rondo_tensor_from_dlpack(struct DLManagedTensor* managed,
                                                rondo_tensor** tensor);
/// No copy. The elements last until the consumer calls the deleter. It must not write to them,
/// since other tensors and values may share them.
RONDO_API rondo_error* rondo_tensor_to_dlpack(const rondo_tensor* tensor,
                                              struct DLManagedTensor** managed);

// Futures. Releasing one leaves its work running, unless it is from `rondo_replicate` or a
// replica's call: the last release of those cancels the work, and waits until it has stopped.
// A failure that no call has given, from a future or a value, is logged as a warning.

RONDO_API rondo_error* rondo_future_ready(const rondo_future* future, bool* ready);
/// Gives the work's own error, each time that it is called. A replica parks only its fiber.
RONDO_API rondo_error* rondo_future_wait(const rondo_future* future);
/// Says whether the future became ready in time, with success or not. The work goes on either way.
RONDO_API rondo_error* rondo_future_wait_for(const rondo_future* future, double seconds,
                                             bool* ready);
/// Asks the work to stop. The future settles when it has: as cancelled, unless it ended first.
RONDO_API rondo_error* rondo_future_cancel(const rondo_future* future);
/// Calls `callback` once: on the thread that settles the future, or here if that is done already.
/// It must not block, and its waits for what is not ready are refused.
RONDO_API rondo_error* rondo_future_on_ready(const rondo_future* future,
                                             void (*callback)(void* data), void* data);

// The runtime.

typedef int32_t rondo_log_level;
enum {
  RONDO_LOG_TRACE = 1,
  RONDO_LOG_DEBUG,
  RONDO_LOG_INFO,
  RONDO_LOG_WARNING,
  RONDO_LOG_ERROR,
  RONDO_LOG_OFF
};

typedef struct rondo_device_card {
  rondo_device device;
  int32_t card;
} rondo_device_card;

typedef struct rondo_runtime_options {
  size_t size;
  /// The number of CPU devices; by default, one a thread.
  size_t cpus;
  /// A group, in place of `cpus`.
  const rondo_placement* devices;
  /// The most threads that run kernels; by default, one for each core that the process may use.
  size_t threads;
  /// Bytes of the host's memory that the devices may hold together; by default, what the machine
  /// and the cgroup allow.
  size_t memory_limit;
  /// By default 8 MiB, which are committed only as they are used.
  size_t replica_stack_bytes;
  /// Seconds that a member waits for others before a warning in the log; by default 10.
  double stall_after;
  /// Gets one message at a time, on any thread, and must not call the runtime or release its
  /// handles. By default, messages go to standard error.
  void (*log)(void* data, rondo_log_level level, const char* message);
  void* log_data;
  /// By default RONDO_LOG_WARNING.
  int64_t log_level;
  /// Sees every op call, after the handlers of any scopes. The runtime retains it.
  const rondo_handler* handler;
  /// The paths of plug-ins whose ops are added to the built-in ones.
  const char* const* plugins;
  size_t plugin_count;
  /// A `gpu:N` that is not listed is on card N. A `cpu:N` that is listed becomes a GPU.
  const rondo_device_card* cards;
  size_t card_count;
  /// Bytes that each GPU may hold; by default, all that its card has.
  size_t gpu_memory_limit;
  /// Other than 0, it lets matrix products of f32 on a GPU round their operands to TF32.
  int64_t allows_tf32;
  /// Under a launcher such as `mpirun`, a runtime spans all the processes unless this is set. A
  /// host that has started MPI itself must set either this or `communicator`.
  int64_t is_alone;
  /// The processes to span instead, as an MPI communicator's Fortran handle; or null.
  const int* communicator;
  /// How many of the devices each process has. By default they are shared evenly.
  const size_t* devices_per_process;
  size_t process_count;
  /// Seconds after which a process that has not answered is lost; by default 60.
  double peer_timeout;
  /// Unless it is null, the runtime spans `processes` that meet in this folder, and needs no
  /// launcher. This one is number `process`, from 0.
  const char* store_folder;
  size_t process;
  size_t processes;
  /// What the processes that meet in `store_folder` must present. If it is null, process 0 draws
  /// one and puts it in the folder.
  const char* secret;
} rondo_runtime_options;

/// The runtime's last release cancels what is pending and waits, so it is not for a replica or a
/// callback. Other handles may outlive it; calls that then need it fail.
RONDO_API rondo_error* rondo_runtime_create(const rondo_runtime_options* options,
                                            rondo_runtime** runtime);
/// A new runtime of the processes that are left, after some have died, frozen or ended their
/// runtimes. Each keeps its devices and their names; ranks and processes are numbered afresh. One
/// thread of each process calls it within `peer_timeout` of the others, and it blocks.
///
/// The old runtime stays the caller's. None of its calls can cross processes any more, but its
/// local values can be read. A process that is cut off in the minority, or comes too late, gets
/// RONDO_UNAVAILABLE. Under MPI it is RONDO_UNIMPLEMENTED.
RONDO_API rondo_error* rondo_runtime_shrink(rondo_runtime* runtime, rondo_runtime** smaller);
/// This process's place among those that the runtime spans, and their number.
RONDO_API rondo_error* rondo_runtime_process(const rondo_runtime* runtime, size_t* process,
                                             size_t* processes);
/// From now on, this thread's calls that span processes meet only those of the thread that has the
/// same name in each other process. The thread that made the runtime needs no name, and nor does
/// the host's only other thread. It fails while another thread has the name.
RONDO_API rondo_error* rondo_runtime_name_thread(rondo_runtime* runtime, const char* name);
/// The group of all the runtime's devices.
RONDO_API rondo_error* rondo_runtime_devices(const rondo_runtime* runtime, rondo_placement** group);
/// Cancels the pending uses of the group's keys, or of one unless `key` is null, and counts afresh.
RONDO_API rondo_error* rondo_runtime_reset(rondo_runtime* runtime, const rondo_placement* group,
                                           const char* key);
/// Calls `write` once, here, with text for people on the runs in flight and who waits for whom.
RONDO_API rondo_error* rondo_runtime_describe(const rondo_runtime* runtime,
                                              void (*write)(void* data, const char* text),
                                              void* data);

// Replicas: collectives on the caller's memory.
//
// A member's n-th call with a key meets the others' n-th. Nothing is copied, so leave the memory
// alone until the future has settled. If `future` is null the call waits, and gives the outcome.
// A call that cannot even start, as with a null key, is also a `rondo_replica_abort`.

/// Calls `body` once for each member, each on a fiber, and lends it `self` until it returns. An
/// error that it returns fails the others' calls, and the future. A null group means all devices.
RONDO_API rondo_error* rondo_replicate(rondo_runtime* runtime, const rondo_placement* group,
                                       rondo_error* (*body)(void* data, rondo_replica* self),
                                       void* data, rondo_future** future);
/// Lets a thread of the host's make that member's calls, until it releases the replica.
RONDO_API rondo_error* rondo_attach(rondo_runtime* runtime, const rondo_placement* group,
                                    size_t rank, rondo_replica** replica);
RONDO_API rondo_error* rondo_replica_inspect(const rondo_replica* self, size_t* rank,
                                             size_t* ranks);
/// Fails the pending and later calls of all the members with `cause`.
RONDO_API rondo_error* rondo_replica_abort(rondo_replica* self, const rondo_error* cause);
/// Lets the other replicas on this thread run. They otherwise do so only while this one waits.
RONDO_API rondo_error* rondo_replica_yield(rondo_replica* self);

typedef struct rondo_view {
  /// Never written in an input.
  void* elements;
  rondo_type type;
  /// In elements, or null. Any but the contiguous, row-major ones are refused.
  const int64_t* strides;
  /// Null for the host's memory. The card is that of the replica's device.
  const rondo_gpu_memory* gpu;
} rondo_view;

typedef int32_t rondo_reduce;
enum {
  RONDO_SUM,
  RONDO_PROD,
  RONDO_MIN,
  RONDO_MAX,
  RONDO_MEAN,
  RONDO_BIT_AND,
  RONDO_BIT_OR,
  RONDO_BIT_XOR
};

enum { RONDO_ALGORITHM_AUTOMATIC, RONDO_ALGORITHM_RING, RONDO_ALGORITHM_DIRECT };

typedef struct rondo_collective_options {
  size_t size;
  /// Who takes part, if not the replica's own group. Ranks in the call are ranks in this group.
  const rondo_placement* group;
  /// Seconds that this member waits for the others before all fail; by default there is no limit.
  double timeout;
  /// A RONDO_ALGORITHM constant, for an all-reduce.
  int64_t algorithm;
  /// Where the call was made, as "train.c:14", for messages. It may be null, and is copied.
  const char* site;
  /// What else the members must agree on, in the host's own words. It may be null, and is copied.
  const char* description;
  /// Seconds that an attached thread must be blocked on this call before that can be part of a
  /// deadlock; see `CallOptions::deadlock_after`.
  double deadlock_after;
} rondo_collective_options;

/// The input and the output may be the same.
RONDO_API rondo_error* rondo_all_reduce(rondo_replica* self, const char* key,
                                        const rondo_view* input, const rondo_view* output,
                                        rondo_reduce reduce,
                                        const rondo_collective_options* options,
                                        rondo_future** future);
/// In place, as one call. The parts share a dtype, and all members give the same sizes.
RONDO_API rondo_error* rondo_all_reduce_parts(rondo_replica* self, const char* key,
                                              const rondo_view* parts, size_t count,
                                              rondo_reduce reduce,
                                              const rondo_collective_options* options,
                                              rondo_future** future);
RONDO_API rondo_error* rondo_broadcast(rondo_replica* self, const char* key, const rondo_view* data,
                                       size_t root, const rondo_collective_options* options,
                                       rondo_future** future);
/// Joins the inputs along axis 0, in rank order. Their lengths may differ.
RONDO_API rondo_error* rondo_all_gather(rondo_replica* self, const char* key,
                                        const rondo_view* input, const rondo_view* output,
                                        const rondo_collective_options* options,
                                        rondo_future** future);
/// Of R rows, the first R mod N of the N ranks get one more than the others.
RONDO_API rondo_error* rondo_reduce_scatter(rondo_replica* self, const char* key,
                                            const rondo_view* input, const rondo_view* output,
                                            rondo_reduce reduce,
                                            const rondo_collective_options* options,
                                            rondo_future** future);
/// `lengths` gives the rows for each rank, and `received`, by the time that the future settles, has
/// the rows from each. If both are null, inputs are cut as for `rondo_reduce_scatter`.
RONDO_API rondo_error* rondo_all_to_all(rondo_replica* self, const char* key,
                                        const rondo_view* input, const int64_t* lengths,
                                        const rondo_view* output, int64_t* received,
                                        const rondo_collective_options* options,
                                        rondo_future** future);
/// The output gets the input of the rank that is `offset` less; past an end, without `wrap`, zeros.
RONDO_API rondo_error* rondo_shift(rondo_replica* self, const char* key, const rondo_view* input,
                                   const rondo_view* output, int64_t offset, bool wrap,
                                   const rondo_collective_options* options, rondo_future** future);
RONDO_API rondo_error* rondo_barrier(rondo_replica* self, const char* key,
                                     const rondo_collective_options* options,
                                     rondo_future** future);
/// Lets members leave, as when they have run out of data. All call it. For one that stays, `group`
/// gets the group of those that stay, for the options of its further calls. For one that leaves it
/// gets null, and that member may then end. `group` must last until the call has ended.
RONDO_API rondo_error* rondo_stay_if(rondo_replica* self, const char* key, bool stays,
                                     rondo_placement** group,
                                     const rondo_collective_options* options,
                                     rondo_future** future);
/// The send settles once it has been received, so members that exchange must not wait for it first.
RONDO_API rondo_error* rondo_send(rondo_replica* self, const char* key, const rondo_view* data,
                                  size_t to, const rondo_collective_options* options,
                                  rondo_future** future);
RONDO_API rondo_error* rondo_receive(rondo_replica* self, const char* key, const rondo_view* data,
                                     size_t from, const rondo_collective_options* options,
                                     rondo_future** future);
/// Takes the next send with that key from any member. `from` gets its rank, if it is not null, and
/// must last until the call has ended.
RONDO_API rondo_error* rondo_receive_any(rondo_replica* self, const char* key,
                                         const rondo_view* data, size_t* from,
                                         const rondo_collective_options* options,
                                         rondo_future** future);

// Values: what ops take and give. One has a tensor for each device of its placement, which may
// still be being computed.

/// The tensor on each device of `placement`, or on the first device if that is null. No copy.
RONDO_API rondo_error* rondo_value_create(rondo_runtime* runtime, const rondo_tensor* tensor,
                                          const rondo_placement* placement, rondo_value** value);
/// `rondo_value_type` and `rondo_value_placement` never wait. The shape lasts as long as the value.
RONDO_API rondo_error* rondo_value_type(const rondo_value* value, size_t rank, rondo_type* type);
RONDO_API rondo_error* rondo_value_placement(const rondo_value* value, rondo_placement** placement);
/// Waits, and gives that rank's tensor, or the first failure among the ops that led to it.
RONDO_API rondo_error* rondo_value_get(const rondo_value* value, size_t rank,
                                       rondo_tensor** tensor);
/// Waits, and gives that rank's tensor, or the first failure among the ops that led to it. A tensor
/// on a GPU is not copied to the host.
RONDO_API rondo_error* rondo_value_get_in_place(const rondo_value* value, size_t rank,
                                                rondo_tensor** tensor);
/// Ready when `rondo_value_get` would not wait. A cancel stops the op that gives the value.
RONDO_API rondo_error* rondo_value_future(const rondo_value* value, rondo_future** future);

/// What the copies of a group's variable have in common.
enum {
  /// The copies count as replicated while they start equal, or are assigned so, and each update is
  /// provably equal on all ranks.
  RONDO_COPIES_UNDECLARED,
  /// The copies are always equal. An update that may differ by rank is refused.
  RONDO_COPIES_REPLICATED,
  /// Each copy is its rank's own, even while they happen to be equal.
  RONDO_COPIES_PER_RANK
};

typedef struct rondo_variable_options {
  size_t size;
  /// For messages.
  const char* name;
  /// On a group, each member has a copy of its own. By default the first CPU device.
  const rondo_placement* placement;
  /// One for all the copies, or one a member, all of one dtype. By default, those of the values.
  const rondo_type* types;
  size_t type_count;
  /// None, one for all the copies, or one a member. A scalar fills its copy's shape.
  rondo_tensor* const* values;
  size_t value_count;
  /// If not 0, `Assign` may give the variable another shape.
  int64_t reshapable;
  /// A RONDO_COPIES constant.
  int64_t copies;
} rondo_variable_options;

/// State, which is the attribute `variable` of the ops Read, Assign, AssignAdd and AssignSub.
/// Each runtime that meets it keeps storage for it, until the variable and all that uses it are
/// gone.
RONDO_API rondo_error* rondo_variable_create(const rondo_variable_options* options,
                                             rondo_variable** variable);

// Op calls. The same ones run eagerly, are traced in a function's body, and pass through handlers.

typedef int32_t rondo_attribute_kind;
enum {
  RONDO_ATTRIBUTE_FLAG,
  RONDO_ATTRIBUTE_INTEGER,
  RONDO_ATTRIBUTE_NUMBER,
  RONDO_ATTRIBUTE_TEXT,
  RONDO_ATTRIBUTE_DTYPE,
  RONDO_ATTRIBUTE_INTEGERS,
  RONDO_ATTRIBUTE_TENSOR,
  RONDO_ATTRIBUTE_TENSORS,
  RONDO_ATTRIBUTE_DEVICE,
  RONDO_ATTRIBUTE_GROUP,
  RONDO_ATTRIBUTE_VARIABLE,
  RONDO_ATTRIBUTE_GRAPH
};

typedef struct rondo_attribute {
  const char* name;
  /// Names the member below that is set.
  rondo_attribute_kind kind;
  union {
    bool flag;
    int64_t integer;
    double number;
    const char* text;
    rondo_dtype dtype;
    const int64_t* integers;
    const rondo_tensor* tensor;
    rondo_tensor* const* tensors;
    rondo_device device;
    const rondo_placement* group;
    const rondo_variable* variable;
    /// Only C++ makes a graph. A handler may pass it on.
    const rondo_graph* graph;
  };
  /// Of `integers` or `tensors`.
  size_t count;
} rondo_attribute;

/// The `file` and `line` with which a call's messages start. With null and 0, they start with the
/// name of the function that made the call.
#define RONDO_HERE __FILE__, __LINE__

/// Makes and runs a call of an op that has one result.
RONDO_API rondo_error* rondo_apply(rondo_runtime* runtime, const char* op,
                                   rondo_value* const* inputs, size_t input_count,
                                   const rondo_attribute* attributes, size_t attribute_count,
                                   const char* file, size_t line, rondo_value** result);

/// A call of any op, by name, that has not yet run. It retains the handles that it is given, apart
/// from the runtime.
RONDO_API rondo_error* rondo_call_create(rondo_runtime* runtime, const char* op,
                                         rondo_value* const* inputs, size_t input_count,
                                         const char* file, size_t line, rondo_call** call);
RONDO_API rondo_error* rondo_call_set_op(rondo_call* call, const char* op);
RONDO_API rondo_error* rondo_call_set_inputs(rondo_call* call, rondo_value* const* inputs,
                                             size_t count);
RONDO_API rondo_error* rondo_call_set_attribute(rondo_call* call, const rondo_attribute* attribute);
/// With null, as at first, the op is placed by its inputs.
RONDO_API rondo_error* rondo_call_set_placement(rondo_call* call, const rondo_placement* placement);
/// A handler for this call alone, or null. Not for a call that a handler has been lent.
RONDO_API rondo_error* rondo_call_set_handler(rondo_call* call, const rondo_handler* handler);
/// Starts the op, as often as it is called, and at once gives the call its results. A mistake in
/// the call is the error here; a failure while the op runs comes through the values.
RONDO_API rondo_error* rondo_call_run(rondo_call* call);
/// For a handler to answer a call, or to replace what running it gave.
RONDO_API rondo_error* rondo_call_set_results(rondo_call* call, rondo_value* const* results,
                                              size_t count);

/// Each part is lent, until that part of the call changes or the call is gone.
typedef struct rondo_call_parts {
  size_t size;
  const char* op;
  rondo_value* const* inputs;
  size_t input_count;
  /// The attributes as they were given, without the op's fallbacks.
  const rondo_attribute* attributes;
  size_t attribute_count;
  /// May be null.
  const rondo_placement* placement;
  const char* file;
  size_t line;
  rondo_value* const* results;
  size_t result_count;
} rondo_call_parts;

/// The caller sets `parts->size`.
RONDO_API rondo_error* rondo_call_inspect(rondo_call* call, rondo_call_parts* parts);

// Handlers. A call goes to those that own its inputs, to its own, to those of the open scopes from
// the inside out, and to the runtime's, each on the caller's thread.

/// The handles that a hook is given are lent. Ops that it calls go to the rest of the chain.
typedef struct rondo_handler_hooks {
  size_t size;
  /// Leaves the results in `call`: `rondo_call_run` forwards it, until this hook returns. By
  /// default every call is forwarded.
  rondo_error* (*call)(void* data, rondo_handler* self, rondo_call* call);
  /// Gets each input that this handler has not wrapped, and hands over a reference to the value
  /// that takes its place. By default the input stays.
  rondo_error* (*copy_on)(void* data, rondo_handler* self, rondo_value* value, rondo_value** copy);
  /// Gets a value that this handler has wrapped, when that is forwarded or read, and hands over a
  /// reference to the value that takes its place. By default it fails.
  rondo_error* (*copy_off)(void* data, rondo_handler* self, rondo_value* value, rondo_value** copy);
  void* data;
  rondo_cleanup cleanup;
} rondo_handler_hooks;

/// Once the handler is gone, the values that it has wrapped can only be released.
RONDO_API rondo_error* rondo_handler_create(const rondo_handler_hooks* hooks,
                                            rondo_handler** handler);
/// Calls `body` here, and gives its error. The handler sees the op calls that it makes.
RONDO_API rondo_error* rondo_handler_scope(const rondo_handler* handler,
                                           rondo_error* (*body)(void* data), void* data);
/// A value in the handler's own representation, with the placement and the types of `like`.
RONDO_API rondo_error* rondo_handler_wrap(const rondo_handler* handler, void* payload,
                                          rondo_cleanup cleanup, const rondo_value* like,
                                          rondo_value** value);
/// A value in the handler's own representation, with one type for all the devices of `placement`,
/// or one each.
RONDO_API rondo_error* rondo_handler_wrap_as(const rondo_handler* handler, void* payload,
                                             rondo_cleanup cleanup, const rondo_runtime* runtime,
                                             const rondo_placement* placement,
                                             const rondo_type* types, size_t count,
                                             rondo_value** value);
/// Gives null unless this handler wrapped the value.
RONDO_API rondo_error* rondo_handler_payload(const rondo_handler* handler, const rondo_value* value,
                                             void** payload);

/// The parallel device: a handler that runs each op on every member, with collectives among them.
RONDO_API rondo_error* rondo_parallel_create(const rondo_placement* group, rondo_handler** device);
/// One value on the group from one a member, and back. `count` is the group's size.
RONDO_API rondo_error* rondo_parallel_pack(const rondo_handler* device,
                                           rondo_value* const* components, size_t count,
                                           rondo_value** value);
RONDO_API rondo_error* rondo_parallel_unpack(const rondo_handler* device, const rondo_value* value,
                                             rondo_value** components, size_t count);

// Functions and gradients.

/// Code that calls ops. Its arguments are lent. It hands over a reference in each place of
/// `results`, which start as null; Rondo releases those even if it fails.
typedef rondo_error* (*rondo_body)(void* data, rondo_value* const* arguments,
                                   rondo_value** results);

typedef struct rondo_function_definition {
  size_t size;
  /// For messages.
  const char* name;
  size_t argument_count;
  size_t result_count;
  rondo_body body;
  void* data;
  rondo_cleanup cleanup;
} rondo_function_definition;

/// The body is traced once for each set of the arguments' placements and types, and then replayed
/// as a planned graph. So what changes between calls must be an argument or a variable.
RONDO_API rondo_error* rondo_function_create(rondo_runtime* runtime,
                                             const rondo_function_definition* definition,
                                             rondo_function** function);
/// Gives the results at once, as an op does. The counts must be those of the definition.
RONDO_API rondo_error* rondo_function_call(const rondo_function* function,
                                           rondo_value* const* arguments, size_t argument_count,
                                           rondo_value** results, size_t result_count);
/// Functions by name. The runtime keeps one until it is removed, which calls under way do not
/// notice.
RONDO_API rondo_error* rondo_function_add(rondo_runtime* runtime, const char* name,
                                          const rondo_function* function);
RONDO_API rondo_error* rondo_function_find(const rondo_runtime* runtime, const char* name,
                                           rondo_function** function);
RONDO_API rondo_error* rondo_function_remove(rondo_runtime* runtime, const char* name);

/// Calls `body` here under a tape. Gives its one result, and the gradient of that by each of the
/// `count` arguments. It may be called in a function's body.
RONDO_API rondo_error* rondo_gradients(rondo_body body, void* data, rondo_value* const* arguments,
                                       size_t count, rondo_value** loss, rondo_value** gradients);

// Program files.

typedef struct rondo_param {
  const char* name;
  /// The param's value, as YAML.
  const char* value;
} rondo_param;

typedef struct rondo_load_options {
  size_t size;
  /// If given, the file is not opened, and is taken to hold this.
  const char* text;
  /// New values for params that the program declares.
  const rondo_param* params;
  size_t param_count;
  const char* const* plugins;
  size_t plugin_count;
} rondo_load_options;

/// Makes every check that needs no data. An error gives the line and column at fault.
RONDO_API rondo_error* rondo_program_load(const char* file, const rondo_load_options* options,
                                          rondo_program** program);
/// The devices that a runtime must have for the program.
RONDO_API rondo_error* rondo_program_devices(const rondo_program* program, rondo_placement** group);

typedef struct rondo_run_options {
  size_t size;
  /// Seconds within which the program must end; by default there is no limit.
  double timeout;
} rondo_run_options;

/// Reads the data files and plans the graphs here, and then starts the `run` list. Its variables
/// belong to the runtime, so a second run starts from what the first left.
RONDO_API rondo_error* rondo_program_run(const rondo_program* program, rondo_runtime* runtime,
                                         const rondo_run_options* options, rondo_future** run);
/// `rondo_program_output` and `rondo_program_metric` wait for the run, and give its error if it
/// fails.
RONDO_API rondo_error* rondo_program_output(const rondo_future* run, const char* name, size_t rank,
                                            rondo_tensor** tensor);
RONDO_API rondo_error* rondo_program_metric(const rondo_future* run, const char* name,
                                            double* value);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-use-using, readability-identifier-naming)
