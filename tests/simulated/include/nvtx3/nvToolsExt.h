// The simulated device's stand-in for NVTX.
#pragma once

int nvtxRangePushA(const char* name);
int nvtxRangePop();
