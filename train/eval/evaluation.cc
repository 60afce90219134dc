#include "reel/train/eval/evaluation.h"

#include <absl/strings/str_format.h>

namespace reel {

std::string Evaluation::Verdict() const {
  const Baseline& rival = Strongest();
  const Lead& lead = rival.lead;
  const char* outcome = "does not clearly beat";
  if (lead.low() > 0) outcome = "beats";
  if (lead.high() < 0) outcome = "LOSES to";
  std::string verdict = absl::StrFormat(
      "The model %s the best baseline, %s: %s differs by %+.4f (95%% interval %+.4f to %+.4f).",
      outcome, rival.name, test.Deciding().name, lead.mean, lead.low(), lead.high());
  if (protocol.exclude_seen) return verdict;
  return verdict + absl::StrFormat(" Of that, %+.4f is on repeats and %+.4f on other items.",
                                   rival.lead_on_repeats.mean, rival.lead_on_new_items.mean);
}

}  // namespace reel
