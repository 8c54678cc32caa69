struct Settings {
    double coef;
};

constexpr Real FAR = 2000;  // beyond this, a sigmoid is 0 or 1 in every type

// cuDNN forms exp(x) - 1, which cancels while the result is small.
__device__ void elu_forward(const Call& call, const Settings& settings) {
    Real reach = sizeof(Real) == 8 ? -0.3 : -0.7;  // exp is good to 1 ULP in double, 2 in float
    scan(call, [&](Real x) { return x < 0 && x > reach; }, [&](const Place& place) {
        call.store(place, Real(settings.coef) * expm1(Real(call.inputs[0][place])));
    });
}

// cuDNN multiplies an infinite x by a gate of 0.
__device__ void swish_forward(const Call& call, const Settings& settings) {
    scan(call, [&](Real x) { return x * Real(settings.coef) < -FAR; },
         [&](const Place& place) { call.store(place, 0); });
}

// It does so here too, and for a large x it subtracts two terms of that size.
__device__ void swish_backward(const Call& call, const Settings& settings) {
    Real coef = settings.coef;
    scan(call, [&](Real x) { return x * coef > 8 || x * coef < -FAR; }, [&](const Place& place) {
        Real z = fmin(Real(call.inputs[1][place]) * coef, FAR), slope = 0;
        if (z > 0) {
            Real rest = exp(-z), gate = 1 / (1 + rest);
            slope = gate * (1 + z * rest * gate);
        }
        call.store(place, Real(call.inputs[0][place]) * slope);
    });
}
