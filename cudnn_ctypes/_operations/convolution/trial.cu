// Tries an engine on signs, whose sums are exact. Each sign is a hash of its place in memory.

constexpr int AXES = 3;
enum Part { X, W, Y, BIAS };

struct Tensor {
    T* data;
    Index shape[2 + AXES], strides[2 + AXES];
    Index low, high;  // the offsets that it spans
};

struct Call {
    Tensor tensors[4];  // by `Part`
    Index* verdict;     // whether it ran, and whether it found a wrong output
};

struct Settings {
    Index written, has_bias, relu, groups;
    Index stride[AXES], before[AXES], dilation[AXES];
    double alpha, beta, relative_slack, slack;
    Index filled;  // the part that `fill` writes
};

__device__ int sign(Index part, Index offset) {
    unsigned bits = (unsigned(offset) + unsigned(part) * 0x61C88647u) * 0x9E3779B1u;
    bits = (bits ^ bits >> 15) * 0x85EBCA6Bu;
    return ((bits ^ bits >> 13) * 0xC2B2AE35u) >> 31 ? 1 : -1;
}

__device__ Index thread_number() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }

__device__ void fill(const Call& call, const Settings& settings) {
    const Tensor& tensor = call.tensors[settings.filled];
    Index offset = tensor.low + thread_number();
    bool is_unread = settings.filled == settings.written && !settings.beta;
    Real poison = sizeof(T) == 1 ? Real(-91) : INFINITE * 0;
    if (offset < tensor.high)
        tensor.data[offset] = T(is_unread ? poison : Real(sign(settings.filled, offset)));
}

// One axis of one term: the output's index and the loop's give the places in x, w and y.
struct Step {
    Index offsets[3];
    bool is_inside;
};

__device__ Step step(const Call& call, const Settings& s, int axis, Index own, Index loop) {
    Index tap = s.written == W ? own : loop, shift = tap * s.dilation[axis] - s.before[axis];
    Index y = s.written == Y ? own : s.written == W ? loop : (own - shift) / s.stride[axis];
    Index x = y * s.stride[axis] + shift;
    const Tensor* t = call.tensors;
    axis += 2;
    bool fits = x >= 0 && x < t[X].shape[axis] && y >= 0 && y < t[Y].shape[axis];
    return {{x * t[X].strides[axis], tap * t[W].strides[axis], y * t[Y].strides[axis]},
            fits && (s.written != X || x == own)};
}

// The sum for the output at `at`, or one lane's share of it.
__device__ Index sum(const Call& call, const Settings& s, const Index* at, int lane, int lanes) {
    const Tensor &x = call.tensors[X], &w = call.tensors[W], &y = call.tensors[Y];
    Index channels = w.shape[1], filters = w.shape[0] / s.groups;
    // The innermost loop runs over the channels, the filters or the images.
    Index image = at[0], channel = at[1], filter = at[1], count, gaps[3] = {};
    if (s.written == Y) {
        channel = filter / filters * channels, count = channels;
        gaps[X] = x.strides[1], gaps[W] = w.strides[1];
    } else if (s.written == X) {
        filter = channel / channels * filters, count = filters;
        gaps[Y] = y.strides[1], gaps[W] = w.strides[0];
    } else {
        image = 0, filter = at[0], channel += filter / filters * channels, count = x.shape[0];
        gaps[X] = x.strides[0], gaps[Y] = y.strides[0];
    }
    Index starts[3] = {image * x.strides[0] + channel * x.strides[1],
                       filter * w.strides[0] + channel % channels * w.strides[1],
                       image * y.strides[0] + filter * y.strides[1]};
    const Index* ends = (s.written == W ? y : w).shape + 2;
    int one = s.written == X ? Y : X, other = s.written == W ? Y : W;
    Index total = 0;
    for (Index i = 0; i < ends[0]; i++)
        for (Index j = 0; j < ends[1]; j++)
            for (Index k = lane; k < ends[2]; k += lanes) {
                Step a = step(call, s, 0, at[2], i), b = step(call, s, 1, at[3], j);
                Step c = step(call, s, 2, at[4], k);
                if (!(a.is_inside && b.is_inside && c.is_inside)) continue;
                Index p = starts[one] + a.offsets[one] + b.offsets[one] + c.offsets[one];
                Index q = starts[other] + a.offsets[other] + b.offsets[other] + c.offsets[other];
                for (Index n = 0; n < count; n++, p += gaps[one], q += gaps[other])
                    total += sign(one, p) * sign(other, q);
            }
    return total;
}

// A filter's gradient has few outputs with long sums, so each gets a warp.
__device__ void verify(const Call& call, const Settings& s) {
    const Tensor& out = call.tensors[s.written];
    int lanes = s.written == W ? warpSize : 1;
    Index rest = thread_number() / lanes, at[2 + AXES], offset = 0;
    for (int axis = 1 + AXES; axis >= 0; rest /= out.shape[axis--]) {
        at[axis] = rest % out.shape[axis];
        offset += at[axis] * out.strides[axis];
    }
    if (rest) return;
    Index total = sum(call, s, at, thread_number() % lanes, lanes);
    for (int gap = lanes / 2; gap; gap /= 2) total += __shfl_xor_sync(~0u, total, gap);
    double value = total + (s.has_bias ? sign(BIAS, at[1] * call.tensors[BIAS].strides[1]) : 0);
    value = s.alpha * (s.relu ? max(value, 0.0) : value) + s.beta * sign(s.written, offset);
    if (sizeof(T) == 1) value = rint(min(max(value, -128.0), 127.0));
    double actual = Real(out.data[offset]);
    double slack = s.relative_slack * (fabs(s.alpha * total) + fabs(s.beta) + s.has_bias) + s.slack;
    if (!thread_number()) call.verdict[0] = 1;
    if (!(actual == Real(T(Real(value))) || fabs(actual - value) <= slack)) call.verdict[1] = 1;
}
