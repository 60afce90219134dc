#pragma once

#include <string>

#include "reel/train/eval/evaluation.h"

namespace reel::internal {

// The report's figures and calibration plots of the labels, or nothing if there are none.
std::string LabelSection(const Evaluation& evaluation);

}  // namespace reel::internal
