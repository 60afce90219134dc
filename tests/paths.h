// What differs from one checkout to the next. It is compiled apart, so that ccache has all else.
#pragma once

#include <string>

namespace reel {

std::string SourceDirectory();
std::string ProgramPath();
// A command that starts ranks on this machine, or empty without Open MPI.
std::string MpirunCommand();
// A libnccl.so.2 that reports a fault, or empty without NCCL.
std::string FaultyNcclPath();

}  // namespace reel
