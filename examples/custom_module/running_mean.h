#pragma once

#include "reel/core/jagged.h"

// Row i of the result is the mean of its sequence's rows up to and including i.
reel::Jagged RunningMean(const reel::Jagged& x);
