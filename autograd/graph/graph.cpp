#include "tapegrad/autograd/graph.h"

#include <algorithm>
#include <optional>
#include <thread>

#include "autograd/diagnostics.h"
#include "autograd/graph/capture.h"
#include "autograd/host_reads.h"
#include "autograd/onnx/tracer.h"
#include "autograd/recording.h"
#include "core/check.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad {
namespace {

using Tensors = std::vector<Tensor>;

bool is_on_gpu(const Tensors& inputs) {
  const auto is_on = [&](Device device) {
    return std::ranges::any_of(
        inputs, [&](const Tensor& x) { return x.defined() && x.device() == device; });
  };
  require(!is_on(cuda) || !is_on(cpu),
          "Graph: the inputs must be on one device, but some are on "
          "cuda and some on the cpu");
  return is_on(cuda);
}

/// Whether something around the call has to see each op: a tape, a diagnostic or an outer graph.
bool is_observed(const Tensors& inputs) {
  return active_tape() != nullptr || watcher() != nullptr || detecting_nan() || profiling() ||
         onnx::Tracer::current() != nullptr || std::ranges::any_of(inputs, &Tensor::requires_grad);
}

bool is_alike(const Tensor& a, const Tensor& b) {
  return a.defined() == b.defined() && a.shape() == b.shape() && a.dtype() == b.dtype() &&
         a.array().layout().order() == b.array().layout().order();
}

Tensors cloned(Tensors tensors) {
  for (Tensor& x : tensors) {
    if (x.defined()) x = Tensor(kernels::clone(x.array()));
  }
  return tensors;
}

}  // namespace

class Graph::State {
 public:
  State(Function function, GraphOptions options)
      : function_(std::move(function)), options_(std::move(options)) {}

  Tensors call(const Tensors& inputs) {
    if (!is_on_gpu(inputs) || is_observed(inputs)) return function_(inputs);
    if (capture_ && !is_current()) abandon();
    if (wasted_ == patience) return function_(inputs);
    if (thread_ != std::this_thread::get_id() || !std::ranges::equal(inputs, inputs_, is_alike)) {
      // The first run makes what later ones only update, such as an optimiser's moments.
      reset();
      thread_ = std::this_thread::get_id();
      inputs_ = cloned(inputs);
      return function_(inputs);
    }
    try {
      return call_on_copies(inputs);
    } catch (...) {
      reset();
      throw;
    }
  }

  void reset() {
    capture_.reset();
    rehearsed_.reset();
    inputs_.clear();
    results_.clear();
  }

  int64_t replays() const { return replays_; }

 private:
  /// How many captures in a row may go stale unused before no more are made.
  static constexpr int patience = 3;

  /// Numbers that differed between the last two runs would differ in the next.
  bool is_current() const {
    return capture_->is_current() && last_reads_->are_current() &&
           last_reads_->cover(*reads_before_) && reads_before_->cover(*last_reads_);
  }

  Tensors call_on_copies(const Tensors& inputs) {
    std::vector<uint64_t> versions;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].defined()) inputs_[i].copy_(inputs[i]);
      versions.push_back(inputs_[i].array().version());
    }
    advance();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs_[i].array().version() != versions[i]) inputs[i].copy_(inputs_[i]);
    }
    return cloned(results_);
  }

  void advance() {
    // New handles, so that what the function marks on them does not last into the next run.
    const auto run = [&] {
      Tensors handles = inputs_;
      for (Tensor& x : handles) x = x.detach();
      HostReads reads([&] { results_ = function_(handles); }, /*of_leaves=*/true);
      reads_before_ = std::exchange(last_reads_, std::move(reads));
    };
    if (capture_) {
      capture_->replay();
      wasted_ = 0;
    } else if (rehearsed_) {
      results_.clear();
      std::vector<Random*> randoms = options_.randoms;
      randoms.push_back(&default_random());
      capture_.emplace(run, *rehearsed_, randoms);
    } else {
      rehearsed_ = rehearse(run);
      return;
    }
    ++replays_;
  }

  void abandon() {
    reset();
    if (++wasted_ == patience) {
      warn(
          "Graph: a tensor, a number or a mode that the function uses is replaced between calls, "
          "so it runs without a graph; write such tensors in place, pass numbers as tensors, and "
          "call zero_grad inside the function");
    }
  }

  Function function_;
  GraphOptions options_;
  /// The default Random and the libraries' handles belong to a thread.
  std::thread::id thread_;
  /// The arrays that the graph reads its inputs from, and those that it leaves its results in.
  Tensors inputs_;
  Tensors results_;
  std::optional<std::vector<Lifetime>> rehearsed_;
  std::optional<Capture> capture_;
  std::optional<HostReads> last_reads_;
  std::optional<HostReads> reads_before_;
  int wasted_ = 0;
  int64_t replays_ = 0;
};

Graph::Graph(Function function, const GraphOptions& options) {
  require(function, "Graph: the function is empty");
  require(std::ranges::count(options.randoms, nullptr) == 0, "Graph: one of the randoms is null");
  state_ = std::make_unique<State>(std::move(function), options);
}

Graph::Graph(Graph&& other) noexcept = default;
Graph& Graph::operator=(Graph&& other) noexcept = default;
Graph::~Graph() = default;

Graph::State& Graph::state() const {
  require(state_, "Graph: this graph was moved away");
  return *state_;
}

Tensors Graph::operator()(const Tensors& inputs) { return state().call(inputs); }
int64_t Graph::replays() const { return state().replays(); }
void Graph::reset() { state().reset(); }

}  // namespace tapegrad
