// What every kernel shares. ELEMENT and its LARGEST value are defined on the command line.

typedef long long Index;

struct Half {
    unsigned short bits;
    Half() = default;
    __device__ Half(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
    __device__ operator float() const {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};

struct BFloat {
    unsigned short bits;
    BFloat() = default;
    __device__ BFloat(float value) {
        unsigned wide = __float_as_uint(value);  // rounded to nearest, ties to even
        bits = value != value ? 0x7FFF : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
    }
    __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

typedef ELEMENT T;
typedef decltype(T() + 0.0f) Real;  // the working type
#define INFINITE Real(__uint_as_float(0x7F800000))
