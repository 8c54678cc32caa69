// What every repair shares.

constexpr int RANK = 5;

struct Place {
    Index at[RANK];
};

struct Array {
    T* data;
    Index shape[RANK], strides[RANK];

    __device__ T& operator[](const Place& place) const {
        Index offset = 0;
        for (int axis = 0; axis < RANK; axis++) offset += place.at[axis] * strides[axis];
        return data[offset];
    }
};

// One cuDNN call, as repairs.py packs it.
struct Call {
    Array inputs[3], out, old;
    Array watched;      // the one of those whose values tell where cuDNN may have gone wrong
    Index pitch[RANK];  // the strides that `watched` would have with no gaps
    Index size, is_packed;
    double alpha, beta;

    __device__ void store(const Place& place, Real value) const {
        Real kept = beta ? Real(beta) * Real(old[place]) : 0;
        out[place] = T(Real(alpha) * value + kept);
    }

    // The place of the watched array's nth element in memory.
    __device__ Place place(Index nth) const {
        Place result;
        for (int axis = 0; axis < RANK; axis++) {
            Index length = watched.shape[axis];  // dividing is slow, so it is the last resort
            result.at[axis] = length == 1 ? 0 : length == size ? nth : nth / pitch[axis] % length;
        }
        return result;
    }
};

// The first blocks take the end of the data, which cuDNN has just left in the cache.
__device__ unsigned long long thread_number() {
    return Index(gridDim.x - 1 - blockIdx.x) * blockDim.x + threadIdx.x;
}

struct alignas(16) Vector {
    static constexpr int SIZE = 16 / sizeof(T);
    T values[SIZE];
};

// Mend each place where the watched array holds a suspect value. Each thread has one vector.
template <class IsSuspect, class Mend>
__device__ void scan(const Call& call, IsSuspect is_suspect, Mend mend) {
    Index first = thread_number() * Vector::SIZE;
    unsigned suspects = 0;
    if (call.is_packed && first + Vector::SIZE <= call.size && Index(call.watched.data) % 16 == 0) {
        Vector vector = *reinterpret_cast<const Vector*>(call.watched.data + first);
        for (int i = 0; i < Vector::SIZE; i++) suspects |= is_suspect(vector.values[i]) << i;
    } else {
#pragma unroll 1
        for (int i = 0; i < Vector::SIZE && first + i < call.size; i++) {
            T value = call.is_packed ? call.watched.data[first + i]
                                     : call.watched[call.place(first + i)];
            suspects |= is_suspect(value) << i;
        }
    }
    for (; suspects; suspects &= suspects - 1) mend(call.place(first + __ffs(suspects) - 1));
}
