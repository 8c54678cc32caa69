// Compares the memory that an engine has left with the CPU's expectation, and puts it back.

typedef unsigned long long Bits;

struct alignas(16) Chunk {
    Bits halves[2];

    __device__ bool operator!=(const Chunk& other) const {
        return halves[0] != other.halves[0] || halves[1] != other.halves[1];
    }
};

// One arena. Sizes count chunks.
struct Call {
    Chunk* actual;
    const Chunk* expected;
    const Chunk* old_outputs;  // what the arena held from `first_output` on
    Index size, first_output;
    Bits poison;  // of the gaps and guards among the outputs
};

struct Sighting {
    Bits strays, error, digest;  // the bits of a double that is not negative sort as it does
    Bits has_run;
};

// One run. Sizes count bytes.
struct Settings {
    unsigned char* workspace;
    Index workspace_size, guard;
    Sighting* sighting;
};

__device__ Bits element_bits(const Chunk& chunk, int nth) {
    constexpr int WIDTH = 8 * sizeof(T), EACH = 64 / WIDTH;
    Bits half = nth < EACH ? chunk.halves[0] : chunk.halves[1];
    return half >> nth % EACH * WIDTH & ~0ULL >> (64 - WIDTH);
}

__device__ double value_of(Bits bits) {
    T element;
    memcpy(&element, &bits, sizeof(T));
    return Real(element);
}

__device__ Bits mixed(Bits place, Bits value) {
    Bits bits = (place + 1) * 0x9E3779B97F4A7C15ULL ^ value;
    for (int round = 0; round < 2; round++) bits = (bits ^ bits >> 31) * 0xD6E8FEB86659FD93ULL;
    return bits ^ bits >> 32;
}

__device__ void screen(const Call& call, const Settings& run) {
    constexpr int ELEMENTS = sizeof(Chunk) / sizeof(T);
    Index first = Index(blockIdx.x) * blockDim.x + threadIdx.x, step = Index(gridDim.x) * blockDim.x;
    Bits strays = 0, digest = 0;
    double worst = 0;
    for (Index at = first; at < call.size; at += step) {
        Chunk actual = call.actual[at], expected = call.expected[at];
        bool is_output = at >= call.first_output;
        if (is_output) call.actual[at] = call.old_outputs[at - call.first_output];
        if (!(actual != expected)) continue;
        if (!is_output) {
            strays++;
            call.actual[at] = expected;
            continue;
        }
        for (int nth = 0; nth < ELEMENTS; nth++) {
            Bits got = element_bits(actual, nth), wanted = element_bits(expected, nth);
            if (got == wanted) continue;
            double error = fabs(value_of(got) - value_of(wanted));
            strays += wanted == call.poison;
            worst = max(worst, error == error ? error : double(INFINITE));
            digest += mixed(at * ELEMENTS + nth, got);
        }
    }
    for (Index at = first; at < run.guard; at += step) {
        strays += run.workspace[-1 - at] != 0xFF;
        strays += run.workspace[run.workspace_size + at] != 0xFF;
    }
    if (!first) run.sighting->has_run = 1;
    if (strays) atomicAdd(&run.sighting->strays, strays);
    if (worst) atomicMax(&run.sighting->error, Bits(__double_as_longlong(worst)));
    if (digest) atomicAdd(&run.sighting->digest, digest);
}
