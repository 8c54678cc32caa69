#include "cuda_fp16.h"
using __nv_bfloat16 = Narrow<7, 127>;
