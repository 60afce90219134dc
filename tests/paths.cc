#include "reel/tests/paths.h"

namespace reel {

std::string SourceDirectory() { return REEL_SOURCE_DIR; }
std::string ProgramPath() { return REEL_PROGRAM; }
std::string MpirunCommand() { return REEL_MPIRUN; }
std::string FaultyNcclPath() { return REEL_FAULTY_NCCL; }

}  // namespace reel
