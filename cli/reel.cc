#include "reel/cli/main.h"

int main(int argc, char** argv) { return reel::Main(argc, argv); }
