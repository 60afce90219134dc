// What differs from one checkout to the next. It is compiled apart, so that ccache has all else.
#pragma once

namespace reel {

extern const char* const kSourceDirectory;
extern const char* const kProgram;
// A command that starts ranks on this machine, or empty without Open MPI.
extern const char* const kMpirun;
// A libnccl.so.2 that reports a fault, or empty without NCCL.
extern const char* const kFaultyNccl;

}  // namespace reel
