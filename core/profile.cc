#include "reel/core/profile.h"

#include <algorithm>
#include <array>
#include <map>

#include <absl/cleanup/cleanup.h>

#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/core/internal/device_context.h"

namespace reel {

TraceScope::TraceScope(std::string_view name, Pass pass)
    : context_(Context::Current()), profiler_(context_.profiler_) {
  if (profiler_ != nullptr) {
    if (profiler_->open_scopes_ == 0) profiler_->Begin(name, pass);
    ++profiler_->open_scopes_;
  }
  context_.backend_->BeginRange(name, pass == Pass::kBackward ? " backward" : "");
}

TraceScope::~TraceScope() {
  context_.backend_->EndRange();
  if (profiler_ != nullptr) --profiler_->open_scopes_;
}

void Profiler::Run(const std::function<void()>& work) {
  Context& context = Context::Current();
  Require(context.profiler_ == nullptr, "Profiler", "another is already running");
  context.profiler_ = this;
  const absl::Cleanup detach = [&] { context.profiler_ = nullptr; };
  marks_.clear();
  work();
  Begin("the end", Pass::kForward);
}

void Profiler::Begin(std::string_view name, Pass pass) {
  marks_.push_back({std::string(name), pass, Context::Current().backend().Now()});
}

void Profiler::Collect() {
  Require(!marks_.empty(), "Profiler", "call Run first");
  internal::DeviceContext& device = Context::Current().backend();
  device.Synchronize();
  std::map<std::string, std::array<int, 2>> calls;
  for (size_t i = 0; i + 1 < marks_.size(); ++i) {
    const auto& [name, pass, moment] = marks_[i];
    auto total = std::ranges::find(totals_, name, &OpTime::name);
    if (total == totals_.end()) total = totals_.insert(total, {name});
    (pass == Pass::kForward ? total->forward_seconds : total->backward_seconds) +=
        device.SecondsBetween(moment.get(), marks_[i + 1].moment.get());
    // An op may leave several entries on the tape, one after another.
    const bool goes_on = pass == Pass::kBackward && i > 0 && marks_[i - 1].pass == pass &&
                         marks_[i - 1].name == name;
    if (!goes_on) ++calls[name][static_cast<int>(pass)];
  }
  for (OpTime& total : totals_) total.calls += std::ranges::max(calls[total.name]);
  ++runs_;
}

std::vector<OpTime> Profiler::Means() const {
  std::vector<OpTime> means = totals_;
  for (OpTime& mean : means) {
    for (double* sum : {&mean.calls, &mean.forward_seconds, &mean.backward_seconds})
      *sum /= static_cast<double>(runs_);
  }
  std::ranges::stable_sort(means, std::greater(), &OpTime::seconds);
  return means;
}

}  // namespace reel
