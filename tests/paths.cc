#include "reel/tests/paths.h"

namespace reel {

const char* const kSourceDirectory = REEL_SOURCE_DIR;
const char* const kProgram = REEL_PROGRAM;
const char* const kMpirun = REEL_MPIRUN;
const char* const kFaultyNccl = REEL_FAULTY_NCCL;

}  // namespace reel
