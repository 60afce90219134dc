#include "reel/models/check_branch.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <numeric>
#include <ranges>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/data/event_packer.h"
#include "reel/ops/layout/layout.h"

namespace reel {
namespace {

using internal::Text;

constexpr int64_t kRequestTime = 1'800'000'000;
constexpr int64_t kSpareRows = 3;
// Among the sequences of the batch.
constexpr size_t kLongest = 2;

// A branch's input or output, on the host.
using Row = std::vector<double>;

struct Sequence {
  int64_t size() const { return events.size(); }

  EventList events;
  std::vector<Row> rows;
};

// Some rows of a sequence.
struct Stretch {
  const Sequence* sequence;
  int64_t begin;
  int64_t end;
};

struct Input {
  Jagged x;
  Events events;
};

struct Output {
  // Of each sequence, and last the spare ones.
  std::vector<std::vector<Row>> rows;
  // The terms that the branch has added. One that has a value for each row loses its spare ones.
  std::vector<Row> losses;
};

Input PackInput(const std::vector<Stretch>& stretches, const std::vector<Row>& spare, int64_t dim) {
  EventPacker packer;
  Row values;
  for (const auto& [sequence, begin, end] : stretches) {
    History history = sequence->events.view();
    history.request_time = kRequestTime;
    packer.Add(history, begin, end);
    for (int64_t i = begin; i < end; ++i)
      values.insert(values.end(), sequence->rows[i].begin(), sequence->rows[i].end());
  }
  for (const Row& row : spare) values.insert(values.end(), row.begin(), row.end());
  const Capacity room = {.rows = std::ssize(values) / dim,
                         .sequences = std::ssize(stretches) + (spare.empty() ? 0 : 1)};
  Events events = std::move(packer).Pack(room).To(CurrentDevice());
  events.before = {};
  const Tensor x = Tensor::Of(values, Device::Cpu()).Reshape({room.rows, dim});
  return {{x.To(Context::Current().precision()).To(CurrentDevice()), events.segments}, events};
}

std::vector<std::vector<Row>> Unpack(const Jagged& y, const std::vector<Stretch>& stretches) {
  const Row values = y.values().ToVector<double>();
  const int64_t dim = y.values().cols();
  std::vector<std::vector<Row>> rows(stretches.size() + 1);
  size_t part = 0;
  for (auto row = values.begin(); row != values.end(); row += dim) {
    while (part < stretches.size() &&
           std::ssize(rows[part]) == stretches[part].end - stretches[part].begin)
      ++part;
    rows[part].emplace_back(row, row + dim);
  }
  return rows;
}

class BranchChecker {
 public:
  BranchChecker(Branch& branch, int64_t dim, const CheckBranchOptions& options)
      : branch_(branch), dim_(dim), options_(options), random_(options.seed) {
    const int64_t longest = options.max_len;
    for (const int64_t length : {(longest + 1) / 2, int64_t{0}, longest, int64_t{1}})
      batch_.push_back(RandomSequence(length));
    spare_ = RandomSequence(kSpareRows).rows;
  }

  // Throws unless the branch takes rows of this width, and gives the same.
  void TryOut() const { Run(batch_, spare_); }

  GradCheckResult Check() {
    expected_ = Run(batch_, spare_);
    if (!Report("repeatability", FirstChange(Run(batch_, spare_), "between two calls"))) {
      Report("causality", FindLookAhead());
      Report("isolation", FindLeak());
      Report("spare rows", FindUseOfSpareRows());
      Report("streams", FindStreamFault());
      if (branch_.TakesCandidates()) Report("candidates", FindUseOfTargets());
    }
    if (!options_.gradients) return {failures_};
    const GradCheckResult gradients = CheckGradients(*options_.gradients);
    for (const std::string& failure : gradients.failures) Report("gradients", failure);
    return {failures_, gradients.elements_checked, gradients.tensors_mixed};
  }

 private:
  bool Report(const char* rule, const std::string& fault) {
    if (!fault.empty()) failures_.push_back(Text(rule, ": ", fault));
    return !fault.empty();
  }

  Sequence RandomSequence(int64_t length) {
    constexpr int64_t kItems = 5;
    constexpr int kMostDoublings = 20;
    Sequence sequence;
    for (int64_t time = kRequestTime / 2; sequence.size() < length;) {
      time += 1 + random_.Below(int64_t{1} << random_.Below(kMostDoublings));
      sequence.events.Add({static_cast<int32_t>(random_.Below(kItems)), time});
      std::ranges::generate(sequence.rows.emplace_back(dim_), [&] { return random_.Normal(); });
    }
    return sequence;
  }

  static std::vector<Stretch> Wholes(const std::vector<Sequence>& batch) {
    std::vector<Stretch> wholes(batch.size());
    std::ranges::transform(batch, wholes.begin(),
                           [](const Sequence& one) { return Stretch{&one, 0, one.size()}; });
    return wholes;
  }

  Output Run(const std::vector<Sequence>& batch, const std::vector<Row>& spare) const {
    const Input input = PackInput(Wholes(batch), spare, dim_);
    const AddedLosses added;
    const Jagged y = branch_.ForwardOn(input.x, input.events);
    Require(y.values().shape() == input.x.values().shape(), "CheckBranch", "the branch turns ",
            input.x.values(), " into ", y.values());
    Output output = {Unpack(y, Wholes(batch))};
    for (const auto& [name, term] : added.terms()) {
      Row& values = output.losses.emplace_back(term.ToVector<double>());
      if (term.size() == y.values().rows()) values.resize(values.size() - spare.size());
    }
    return output;
  }

  static bool Differ(const Row& found, const Row& expected) {
    const double relative = Context::Current().precision() == DType::kF32 ? 1e-4 : 3e-2;
    double scale = 1;
    for (const double value : expected) scale = std::max(scale, std::abs(value));
    return !std::ranges::equal(
        found, expected, [&](double a, double b) { return std::abs(a - b) <= relative * scale; });
  }

  // Empty if `rows`, which start at `first`, are those that the sequence had in the whole batch.
  std::string Change(std::span<const Row> rows, size_t sequence, int64_t first,
                     const std::string& when) const {
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      if (Differ(rows[i], expected_.rows[sequence][first + i]))
        return Text("row ", first + i, " of sequence ", sequence, " differs ", when);
    }
    return "";
  }

  // The same for all sequences but one.
  std::string FirstChange(const Output& found, const std::string& when,
                          size_t except = SIZE_MAX) const {
    std::string change;
    for (size_t sequence = 0; sequence < batch_.size() && change.empty(); ++sequence) {
      if (sequence != except) change = Change(found.rows[sequence], sequence, 0, when);
    }
    return change;
  }

  std::string FindLookAhead() {
    const Sequence& whole = batch_[kLongest];
    for (int64_t cut = 1; cut < whole.size(); ++cut) {
      std::vector<Sequence> batch = batch_;
      Sequence& changed = batch[kLongest];
      const Sequence other = RandomSequence(whole.size());
      // Under the anchor `request`, a row is told the time of the next. That one stays.
      for (int64_t i = cut; i < whole.size(); ++i) {
        changed.rows[i] = other.rows[i];
        changed.events.items[i] = other.events.items[i];
        if (i > cut) changed.events.times[i] += other.events.times[i] - other.events.times[cut];
      }
      std::string change = Change(std::span(Run(batch, spare_).rows[kLongest]).first(cut), kLongest,
                                  0, Text("when the rows from ", cut, " on are changed"));
      if (!change.empty()) return change;
    }
    // Only its last row would be told the time of another request.
    std::vector<Sequence> batch = batch_;
    batch[kLongest].events.Truncate(whole.size() - 1);
    return Change(
        std::span(Run(batch, spare_).rows[kLongest]).first(std::max<int64_t>(whole.size() - 2, 0)),
        kLongest, 0, "when the sequence ends sooner");
  }

  std::string FindLeak() {
    for (size_t sequence = 0; sequence < batch_.size(); ++sequence) {
      if (batch_[sequence].size() == 0) continue;
      std::vector<Sequence> batch = batch_;
      batch[sequence] = RandomSequence(batch_[sequence].size());
      std::string change = FirstChange(Run(batch, spare_),
                                       Text("when sequence ", sequence, " is changed"), sequence);
      if (change.empty())
        change =
            Change(Run({batch_[sequence]}, spare_).rows[0], sequence, 0, "in a batch of its own");
      if (!change.empty()) return change;
    }
    return "";
  }

  std::string FindUseOfSpareRows() {
    const std::vector<Row> zeros(kSpareRows, Row(dim_));
    for (const std::vector<Row>& spare :
         {RandomSequence(kSpareRows).rows, zeros, std::vector<Row>()}) {
      const Output found = Run(batch_, spare);
      std::string change = FirstChange(found, "with other spare rows");
      if (!change.empty()) return change;
      if (!std::ranges::equal(found.losses, expected_.losses, std::not_fn(Differ)))
        return "a loss that the branch adds differs with other spare rows";
      for (const Row& row : found.rows.back()) {
        if (!std::isfinite(std::accumulate(row.begin(), row.end(), 0.0)))
          return Text("they are not finite after the branch, where they were ",
                      spare == zeros ? "zeros" : "random", " before it");
      }
    }
    return "";
  }

  // A stranger goes before each row as a target, and the last row is one too.
  std::string FindUseOfTargets() {
    const Sequence& whole = batch_[kLongest];
    Sequence mixed = RandomSequence(2 * whole.size());
    std::vector<bool> is_target(mixed.size(), true);
    for (int64_t i = 0; i < whole.size(); ++i) {
      mixed.rows[2 * i + 1] = whole.rows[i];
      mixed.events.items[2 * i + 1] = whole.events.items[i];
      mixed.events.times[2 * i] = mixed.events.times[2 * i + 1] = whole.events.times[i];
      is_target[2 * i + 1] = i + 1 == whole.size();
    }
    const std::vector<Stretch> all = {{&mixed, 0, mixed.size()}};
    Input input = PackInput(all, {}, dim_);
    input.events.targets = TargetRows::Of(is_target, input.events.segments).To(CurrentDevice());
    const std::vector<Row> found = Unpack(branch_.ForwardOn(input.x, input.events), all).front();
    std::vector<Row> own(whole.size());
    for (size_t i = 0; i < own.size(); ++i) own[i] = found[2 * i + 1];
    return Change(own, kLongest, 0, "when targets lie between the rows");
  }

  // Sequence s has the slot after that number, in caches that are otherwise unused.
  std::string Stream(const BranchCache& cache, const std::vector<size_t>& sequences,
                     const std::vector<Stretch>& stretches, bool provisional) const {
    std::vector<int64_t> slots;
    std::vector<int64_t> starts;
    std::vector<int64_t> before;
    for (size_t i = 0; i < stretches.size(); ++i) {
      const auto& [sequence, begin, end] = stretches[i];
      slots.push_back(static_cast<int64_t>(sequences[i]) + 1);
      starts.push_back(begin);
      before.push_back(sequence->events.times[std::max<int64_t>(begin - 1, 0)]);
    }
    const Input input = PackInput(stretches, {}, dim_);
    StreamPlaces places = {.slots = Indices::Of(slots),
                           .starts = Indices::Of(starts),
                           .restart = starts.front() == 0,
                           .provisional = provisional,
                           .single_rows = input.x.values().rows() == std::ssize(stretches),
                           .events = input.events};
    places.events.starts = places.starts;
    places.events.before = Tensor::Of(before);
    const auto rows = Unpack(branch_.Continue(input.x, cache, places), stretches);
    std::string change;
    for (size_t i = 0; i < stretches.size() && change.empty(); ++i) {
      if (stretches[i].sequence != &batch_[sequences[i]]) continue;
      change = Change(rows[i], sequences[i], starts[i],
                      Text("when Continue takes rows ", starts[i], " to ", stretches[i].end - 1,
                           provisional ? " provisionally" : ""));
    }
    return change;
  }

  std::string FindStreamFault() {
    const Input input = PackInput(Wholes(batch_), {}, dim_);
    const std::optional<BranchCache> cache =
        branch_.NewCache(std::ssize(batch_) + 1, Context::Current().precision());
    if (!cache || (!branch_.ContinuesWithTimes() && branch_.ReadsEvents(input.x, input.events)))
      return "";
    // Each round finds the slots as the one before has left them.
    for (const int64_t rows : {options_.max_len, int64_t{1}, int64_t{3}}) {
      for (int64_t begin = 0; begin < options_.max_len; begin += rows) {
        const Sequence stranger = RandomSequence(options_.max_len);
        std::vector<size_t> sequences;
        std::vector<Stretch> own;
        std::vector<Stretch> strange;
        for (size_t sequence = batch_.size(); sequence-- > 0;) {
          const int64_t end = std::min(begin + rows, batch_[sequence].size());
          if (end <= begin) continue;
          sequences.push_back(sequence);
          own.push_back({&batch_[sequence], begin, end});
          strange.push_back({&stranger, begin, end});
        }
        // Provisional rows must leave no trace.
        Stream(*cache, sequences, strange, true);
        for (const bool provisional : {true, false}) {
          std::string change = Stream(*cache, sequences, own, provisional);
          if (!change.empty()) return change;
        }
      }
    }
    return "";
  }

  GradCheckResult CheckGradients(const GradCheckOptions& options) const {
    const Input input = PackInput(Wholes(batch_), spare_, dim_);
    Tensor x = input.x.values();
    const auto function = [&] {
      const Events events = input.events.To(CurrentDevice());
      const AddedLosses added;
      std::vector<Tensor> results = {branch_.ForwardOn({x, events.segments}, events).values()};
      for (const NamedLoss& term : added.terms()) results.push_back(term.value);
      for (Tensor& result : results) result = result.Contiguous().Reshape({result.size()});
      return Concat(results, 0);
    };
    return GradCheckModule(branch_, function, {{"x", &x}}, options);
  }

  Branch& branch_;
  int64_t dim_;
  const CheckBranchOptions& options_;
  Random random_;
  std::vector<Sequence> batch_;
  std::vector<Row> spare_;
  Output expected_;
  std::vector<std::string> failures_;
};

int64_t FindWidth(Branch& branch, const CheckBranchOptions& options) {
  constexpr int64_t kAnyWidth = 8;
  constexpr int64_t kWidestGuess = 256;
  std::vector<int64_t> widths;
  for (const Parameter& parameter : branch.Parameters())
    std::ranges::reverse_copy(parameter.value->shape().dims(), std::back_inserter(widths));
  std::erase_if(widths, [](int64_t width) { return width <= 1; });
  widths.push_back(kAnyWidth);
  for (int64_t width = 2; width <= kWidestGuess; ++width) widths.push_back(width);
  std::string first_error;
  for (const int64_t width : widths) {
    try {
      BranchChecker(branch, width, options).TryOut();
      return width;
    } catch (const Error& error) {
      if (first_error.empty()) first_error = error.what();
    }
  }
  Fail("CheckBranch", "the branch runs at no width that was tried, so set the option dim. At ",
       widths.front(), " it says: ", first_error);
}

}  // namespace

GradCheckResult CheckBranch(Branch& branch, const CheckBranchOptions& options) {
  Require(options.dim >= 0 && options.max_len > 0, "CheckBranch", "cannot try ", options.max_len,
          " rows of ", options.dim);
  // A layer that starts at zero would hide whatever comes before it.
  std::vector<std::pair<Tensor, Tensor>> originals;
  const absl::Cleanup restore = [&] {
    for (const auto& [value, original] : originals | std::views::reverse) value.CopyFrom(original);
  };
  Random random(MixBits(options.seed));
  for (const Parameter& parameter : branch.Parameters()) {
    if (parameter.frozen) continue;
    const Tensor& value = *parameter.value;
    originals.emplace_back(value, value.Clone());
    Row drawn(value.size());
    std::ranges::generate(drawn, [&] { return random.Normal() / std::sqrt(value.cols()); });
    value.CopyFrom(Tensor::Of(drawn, Device::Cpu()).Reshape(value.shape()));
  }
  return BranchChecker(branch, options.dim > 0 ? options.dim : FindWidth(branch, options), options)
      .Check();
}

}  // namespace reel
