// The arrays are packed, and each row runs along the last axis but one.
struct Settings {
    Index rows_a_warp;
};

constexpr unsigned EVERY_LANE = ~0u;

struct Row {
    const Call& call;
    Index number;

    __device__ Index length() const { return call.out.shape[3]; }
    __device__ Place operator[](Index i) const {
        Index inner = call.out.shape[4];
        return inner == 1 ? Place{0, 0, number, i, 0} : Place{0, 0, number / inner, i, number % inner};
    }
    // Its two ends, in such an order that two neighbouring rows first ask for the same memory.
    __device__ Index end(int which) const { return (number + which) % 2 ? 0 : length() - 1; }
    __device__ Real x(Index i) const { return call.inputs[0][(*this)[i]]; }

    // These two share the row among the lanes of a warp.
    template <class Visit>
    __device__ void each(Visit visit) const {
        Place place = (*this)[threadIdx.x % warpSize];
        for (; place.at[3] < length(); place.at[3] += warpSize)
            visit(place, Real(call.inputs[0][place]));
    }
    template <class Combine, class Term>
    __device__ Real reduced(Real total, Combine combine, Term term) const {
        each([&](const Place&, Real x) { total = combine(total, term(x)); });
        for (int gap = warpSize / 2; gap; gap /= 2)
            total = combine(total, __shfl_xor_sync(EVERY_LANE, total, gap));
        return total;
    }
};

// One lane looks at a few elements of a row. For a suspect, the warp finds the maximum and mends.
template <class IsSuspect, class Mend>
__device__ void scan_rows(const Call& call, Settings settings, IsSuspect is_suspect, Mend mend) {
    Index lane = threadIdx.x % warpSize, rows = call.out.shape[2] * call.out.shape[4];
    Index first = thread_number() / warpSize * settings.rows_a_warp;
    bool has_row = lane < settings.rows_a_warp && first + lane < rows;
    unsigned suspects = __ballot_sync(EVERY_LANE, has_row && is_suspect(Row{call, first + lane}));
    for (; suspects; suspects &= suspects - 1) {
        Row row = {call, first + __ffs(suspects) - 1};
        auto larger = [](Real a, Real b) { return fmax(a, b); };
        mend(row, row.reduced(-INFINITE, larger, [](Real x) { return x; }));
    }
}

__device__ void compute(const Row& row, Real top, bool is_log) {
    auto add = [](Real a, Real b) { return a + b; };
    Real sum = row.reduced(0, add, [&](Real x) { return exp(x - top); });
    row.each([&](const Place& place, Real x) {
        row.call.store(place, is_log ? x - top - log(sum) : exp(x - top) / sum);
    });
}

// cuDNN pads a row with the lowest finite value, which then counts if nothing is far above it.
__device__ bool is_masked(Real x) { return x <= Real(128 - LARGEST); }
__device__ bool may_be_masked(const Row& row) {
    return is_masked(row.x(row.end(0))) && is_masked(row.x(row.end(1))) &&
           is_masked(row.x(row.length() / 2));
}

__device__ void masked_rows(const Call& call, const Settings& settings) {
    scan_rows(call, settings, may_be_masked, [](const Row& row, Real top) {
        if (is_masked(top)) compute(row, top, false);
    });
}

// In place, it is cheaper to subtract the maximum, exactly, before cuDNN sees the row.
__device__ void shift_masked_rows(const Call& call, const Settings& settings) {
    scan_rows(call, settings, may_be_masked, [&](const Row& row, Real top) {
        if (is_masked(top))
            row.each([&](const Place& place, Real x) { call.inputs[0][place] = T(x - top); });
    });
}

// cuDNN subtracts max + log(sum) as one rounded number. A small one costs less than the sum does.
__device__ void log_rows(const Call& call, const Settings& settings) {
    Real length = call.out.shape[3], small = fmin(4 + length / 2, Real(256));
    auto shows_small = [&](const Row& row, Index i) {
        Real y = call.out[row[i]];
        return fabs(row.x(i) - y) + fabs(y) / 128 <= small;  // y may have only 8 bits
    };
    auto is_suspect = [&](const Row& row) {
        bool is_blend = call.alpha != 1 || call.beta;
        return is_blend || !(shows_small(row, row.end(0)) || shows_small(row, row.end(1)));
    };
    scan_rows(call, settings, is_suspect, [&](const Row& row, Real top) {
        if (fabs(top) + log(length) > small) compute(row, top, true);
    });
}
