// The axes are N, C and three spatial ones.
struct Settings {
    Index window[3], stride[3], padding[3];
    Index skips_nan, counts_padding;
};

// Some places of one plane, from `start` up to `stop`.
struct Box {
    Place start, stop;

    // Visit them in row-major order until `is_found` says so.
    template <class IsFound>
    __device__ bool any(IsFound is_found) const {
        Place p = start;
        for (p.at[2] = start.at[2]; p.at[2] < stop.at[2]; p.at[2]++)
            for (p.at[3] = start.at[3]; p.at[3] < stop.at[3]; p.at[3]++)
#pragma unroll 1
                for (p.at[4] = start.at[4]; p.at[4] < stop.at[4]; p.at[4]++)
                    if (is_found(p)) return true;
        return false;
    }

    __device__ double size() const {
        double product = 1;
        for (int axis = 2; axis < RANK; axis++) product *= stop.at[axis] - start.at[axis];
        return product;
    }
};

// The places of x in the window of an output.
__device__ Box window(const Settings& s, const Array& x, const Place& output, bool padded = false) {
    Box box = {output, output};
    for (int i = 0; i < 3; i++) {
        Index start = output.at[i + 2] * s.stride[i] - s.padding[i], margin = padded * s.padding[i];
        box.start.at[i + 2] = max(start, -margin);
        box.stop.at[i + 2] = min(start + s.window[i], x.shape[i + 2] + margin);
    }
    return box;
}

// The places of y whose windows hold an input.
__device__ Box holders(const Settings& s, const Array& y, const Place& input) {
    Box box = {input, input};
    for (int i = 0; i < 3; i++) {
        Index at = input.at[i + 2] + s.padding[i];
        box.start.at[i + 2] = at < s.window[i] ? 0 : (at - s.window[i]) / s.stride[i] + 1;
        box.stop.at[i + 2] = min(at / s.stride[i] + 1, y.shape[i + 2]);
    }
    return box;
}

// cuDNN starts each maximum from the lowest finite value, so it never gives -inf.
__device__ void maximum_forward(const Call& call, const Settings& settings) {
    const Array& x = call.inputs[0];
    Real huge = call.beta ? 0 : fabs(Real(call.alpha)) * Real(LARGEST / 2);
    scan(call, [&](Real y) { return !(fabs(y) < huge); }, [&](const Place& output) {
        bool is_right = window(settings, x, output).any([&](const Place& input) {
            Real value = x[input];
            return settings.skips_nan ? value > -INFINITE : value != -INFINITE;
        });
        if (!is_right) call.store(output, -INFINITE);
    });
}

// For the same reason, a window with nothing above that value may get no winner.
__device__ void maximum_backward(const Call& call, const Settings& settings) {
    const Array &dy = call.inputs[0], &x = call.inputs[1], &y = call.inputs[2];
    auto is_lowest = [](Real value) { return value <= Real(-LARGEST); };
    auto winner = [&](const Place& output) {
        Box box = window(settings, x, output);
        Place first = box.start;
        box.any([&](const Place& input) {
            if (Real(x[input]) == Real(y[output])) first = input;
            return Real(x[input]) == Real(y[output]);
        });
        return first;
    };
    auto wins = [&](const Place& input, const Place& output) {
        auto is_input = [&](const Place& place) { return &call.out[place] == &call.out[input]; };
        bool may_win = Real(x[input]) == Real(y[output]) || is_input(window(settings, x, output).start);
        return is_lowest(y[output]) && may_win && is_input(winner(output));
    };
    // A window stores its winner's whole sum, unless a neighbour before it will.
    scan(call, is_lowest, [&](const Place& output) {
        Place input = winner(output);
        for (int axis = 2; axis < RANK; axis++) {
            Place before = output;
            if (before.at[axis]-- && wins(input, before)) return;
        }
        double sum = 0;
        holders(settings, y, input).any([&](const Place& other) {
            if (wins(input, other)) sum += Real(dy[other]);
            return false;
        });
        call.store(input, sum);
    });
}

// cuDNN adds a window up before it divides, and the sum can overflow.
__device__ void average_forward(const Call& call, const Settings& settings) {
    const Array& x = call.inputs[0];
    scan(call, [](Real y) { return !(fabs(y) < INFINITE); }, [&](const Place& output) {
        double sum = 0, shrink = 1.0 / (1LL << 40);
        window(settings, x, output).any([&](const Place& input) {
            sum += Real(x[input]) * shrink;
            return sum != sum;
        });
        double mean = sum / (window(settings, x, output, settings.counts_padding).size() * shrink);
        call.store(output, fabs(sum) < INFINITE ? fmax(-LARGEST, fmin(mean, LARGEST)) : sum);
    });
}
