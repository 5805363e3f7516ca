"""From a graph to LLVM IR: the schedule of loops, the memory plan and the instructions."""
