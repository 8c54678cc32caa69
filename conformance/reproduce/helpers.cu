// A program gets each section of which it mentions one of the names that follow the `//:`.
// A section may use only those above it.

//: finish CHECK
enum Verdict { PASS = 0, FAIL = 1, NO_VERDICT = 3 };
using Ints = std::vector<int64_t>;

[[noreturn]] void finish(Verdict verdict, const char *text) {
  printf("%s: %s\n", verdict == PASS ? "PASS" : verdict == FAIL ? "FAIL" : "NO VERDICT", text);
  exit(verdict);
}
void check(cudaError_t error, const char *what, Verdict verdict) {
  if (error == cudaSuccess) return;
  printf("%s returned %s\n", what, cudaGetErrorName(error));
  finish(verdict, "a CUDA error");
}
void check(cudnnStatus_t status, const char *what, Verdict verdict) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  char detail[1024] = "";
  cudnnGetLastErrorString(detail, sizeof detail);
  printf("%s returned %s %s\n", what, cudnnGetErrorString(status), detail);
  finish(verdict, "cuDNN refused");
}
#define CHECK(call) check(call, #call, NO_VERDICT)

void on_signal(int number) {
  printf("FAIL: the process got signal %d (%s)\n", number, strsignal(number));
  _Exit(FAIL);
}

//: Tensor
// All tensors lie in one block of memory, with signalling NaNs around them and in the outputs.
char *gpu;
std::vector<char> before, after;  // the block, as the call finds it and as it leaves it

template <class Bits> void poison(size_t start, size_t stop, Bits bits) {
  std::fill((Bits *)(before.data() + start), (Bits *)(before.data() + stop), bits);
}

// Elements are numbered in row-major order, whatever the strides.
template <class T> struct Tensor {
  const char *name;
  size_t guard, start;  // where in the block the poison before it begins, and where it does
  Ints shape, strides;

  char *data() const { return gpu + start; }
  int64_t size() const {
    return std::accumulate(shape.begin(), shape.end(), int64_t(1), std::multiplies<int64_t>());
  }
  T &at(std::vector<char> &block, int64_t i) const {
    int64_t offset = 0, axis = shape.size() - 1;
    for (; i >= shape[axis]; i /= shape[axis--]) offset += i % shape[axis] * strides[axis];
    return ((T *)(block.data() + start))[offset + i * strides[axis]];
  }
  template <class Formula> void fill(Formula value) const {
    for (int64_t i = 0, count = size(); i < count; i++) at(before, i) = T(value(i));
  }
};

//: scramble
uint32_t scramble(int64_t i, uint32_t salt = 0) {
  uint32_t h = (uint32_t(i % 1048583) + salt) * 0x9E3779B1u;
  h = (h ^ h >> 15) * 0x85EBCA6Bu;
  return h ^ h >> 13;
}

//: Workspace
struct Workspace {
  static constexpr size_t GUARD = 16384;
  size_t size;
  char *data;

  explicit Workspace(size_t bytes) : size(bytes) {
    CHECK(cudaMalloc((void **)&data, size + 2 * GUARD));
    data += GUARD;
  }
  void poison() const { CHECK(cudaMemset(data - GUARD, 0xFF, size + 2 * GUARD)); }
  int64_t strays() const {
    std::vector<unsigned char> guards(2 * GUARD);
    CHECK(cudaMemcpy(&guards[0], data - GUARD, GUARD, cudaMemcpyDeviceToHost));
    CHECK(cudaMemcpy(&guards[GUARD], data + size, GUARD, cudaMemcpyDeviceToHost));
    return 2 * GUARD - std::count(guards.begin(), guards.end(), 0xFF);
  }
};

//: Report
struct Witness { int64_t index; double expected, lowest, highest; };
struct Range { int64_t start, stop; };

struct Report {
  int64_t compared = 0, wrong = 0, faults = 0;
  uint64_t checksum = 0;  // of the output that was scanned last
  bool is_quiet = false;  // about what is right

  void fault(int64_t count, const char *name, const char *what) {
    if (count) printf("%s: %lld %s\n", name, (long long)count, what);
    faults += count;
  }

  // Prints the first few elements, and the first few wrong ones.
  template <class T> void compare(const Tensor<T> &t, const std::vector<Witness> &witnesses) {
    int seen = 0, missed = 0, digits = sizeof(T) == 8 ? 17 : 9;
    for (Witness w : witnesses) {
      double actual = double(t.at(after, w.index));
      double lowest = double(T(w.lowest)), highest = double(T(w.highest));
      bool is_right = lowest <= actual && actual <= highest;
      if (std::isnan(lowest)) is_right = std::isnan(actual);
      missed += !is_right;
      if (is_right ? !is_quiet && seen < 3 : missed <= 10)
        printf("%s[%lld]: expected %.*g, actual %.*g, allowed %.*g to %.*g%s\n", t.name,
               (long long)w.index, digits, w.expected, digits, actual, digits, lowest, digits,
               highest, is_right ? "" : "  WRONG");
      seen++;
    }
    if (missed || !is_quiet)
      printf("%s: compared %d of %lld elements, and %d are wrong\n", t.name, seen,
             (long long)t.size(), missed);
    compared += seen, wrong += missed;
  }

  // Looks at every element for which the call promises something.
  template <class T> void scan(const Tensor<T> &t, std::vector<Range> ranges, bool may_be_nan) {
    int64_t unwritten = 0, nans = 0;
    checksum = 0;
    for (Range range : ranges)
      for (int64_t i = range.start; i < range.stop; i++) {
        double value = double(t.at(after, i)) + 0.0;  // -0 counts as 0
        uint64_t bits = 1;
        if (!std::isnan(value)) memcpy(&bits, &value, 8);
        else if (!memcmp(&t.at(after, i), &before[t.guard], sizeof(T))) unwritten++;
        else nans += !may_be_nan;
        bits = ((bits ^ bits >> 32) + (uint64_t(i) << 32)) * 0x9E3779B97F4A7C15u;
        checksum += bits ^ bits >> 29;
      }
    fault(unwritten, t.name, "elements were not written");
    fault(nans, t.name, "elements are NaN, and none should be");
  }

  // Puts an output's old contents back, so that any other change to the block stands out.
  template <class T> void undo(const Tensor<T> &t) {
    for (int64_t i = 0, count = t.size(); i < count; i++)
      memcpy((void *)&t.at(after, i), &t.at(before, i), sizeof(T));
  }
  void find_strays() {
    int64_t changed = 0;
    if (after != before)
      for (size_t i = 0; i < before.size(); i++) changed += after[i] != before[i];
    fault(changed, "memory", "bytes outside the outputs were changed");
  }
};

//: compare_checksum
// For an output in which each element has one right value.
void compare_checksum(Report &report, const char *name, uint64_t expected) {
  bool is_right = report.checksum == expected;
  report.wrong += !is_right;
  if (!is_right || !report.is_quiet)
    printf("%s: checksum of all elements: expected %llx, actual %llx%s\n", name,
           (unsigned long long)expected, (unsigned long long)report.checksum,
           is_right ? "" : "  WRONG");
}

//: compare_rows
template <class T> void compare_rows(Report &report, const Tensor<T> &t, int one, int other, int n) {
  int equal = 0;
  for (int i = 0; i < n; i++) equal += double(t.at(after, one + i)) == double(t.at(after, other + i));
  report.wrong += equal == n;
  printf("%s: expected the rows at %d and %d to differ by their dropout; %d of %d values are equal%s\n",
         t.name, one, other, equal, n, equal == n ? "  WRONG" : "");
}

//: describe
using Descriptor = cudnnBackendDescriptor_t;
@TYPES@

struct Attribute {
  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  int64_t count;
  const void *values;

  template <class T> Attribute(cudnnBackendAttributeName_t name, const T &value)
      : name(name), type(type_of(value)), count(1), values(&value) {}
  template <class T> Attribute(cudnnBackendAttributeName_t name, const std::vector<T> &list)
      : name(name), type(type_of(T())), count(list.size()), values(list.data()) {}
};

Descriptor draft(cudnnBackendDescriptorType_t kind, std::vector<Attribute> attributes = {}) {
  Descriptor descriptor;
  CHECK(cudnnBackendCreateDescriptor(kind, &descriptor));
  for (Attribute a : attributes)
    CHECK(cudnnBackendSetAttribute(descriptor, a.name, a.type, a.count, a.values));
  return descriptor;
}
Descriptor describe(cudnnBackendDescriptorType_t kind, std::vector<Attribute> attributes) {
  Descriptor descriptor = draft(kind, attributes);
  std::string what = "cudnnBackendFinalize, on descriptor type " + std::to_string(kind) + ",";
  check(cudnnBackendFinalize(descriptor), what.c_str(), NO_VERDICT);
  return descriptor;
}

Descriptor tensor(int64_t uid, cudnnDataType_t type, Ints dimensions, Ints strides,
                  int64_t alignment, std::vector<Attribute> more = {}) {
  more.insert(more.begin(),
              {{CUDNN_ATTR_TENSOR_UNIQUE_ID, uid}, {CUDNN_ATTR_TENSOR_DATA_TYPE, type},
               {CUDNN_ATTR_TENSOR_DIMENSIONS, dimensions}, {CUDNN_ATTR_TENSOR_STRIDES, strides},
               {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, alignment}});
  return describe(CUDNN_BACKEND_TENSOR_DESCRIPTOR, more);
}

template <class T>
int64_t get(Descriptor of, cudnnBackendAttributeName_t name, T *values, int most) {
  int64_t count = 0;
  CHECK(cudnnBackendGetAttribute(of, name, type_of(T()), most, &count, values));
  return std::min<int64_t>(count, most);
}

//: declares
bool declares(Descriptor engine, std::vector<cudnnBackendNumericalNote_t> any_of) {
  cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
  auto end = notes + get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, notes, std::size(notes));
  return std::find_first_of(notes, end, any_of.begin(), any_of.end()) != end;
}

//: first_choice
// The first plan that can be built from the heuristics' offers. Sets `engine` and its `index`.
Descriptor first_choice(cudnnHandle_t handle, Descriptor graph, Descriptor &engine, int64_t &index,
                        std::function<bool()> suits) {
  for (cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    Descriptor heuristic = describe(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, {
        {CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph}, {CUDNN_ATTR_ENGINEHEUR_MODE, mode}});
    int64_t count = 0;
    CHECK(cudnnBackendGetAttribute(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                   CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr));
    std::vector<Descriptor> configs(count);
    for (Descriptor &config : configs) config = draft(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    if (count) configs.resize(get(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, configs.data(), count));
    for (Descriptor config : configs) {
      engine = draft(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
      get(config, CUDNN_ATTR_ENGINECFG_ENGINE, &engine, 1);
      get(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, &index, 1);
      Descriptor plan = draft(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, {
          {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle},
          {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config}});
      if (!suits() || cudnnBackendFinalize(plan) != CUDNN_STATUS_SUCCESS) continue;
      printf("engine %lld\n", (long long)index);
      return plan;
    }
  }
  finish(NO_VERDICT, "cuDNN offers no engine for this graph");
}
