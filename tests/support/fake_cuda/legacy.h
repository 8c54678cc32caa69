// Stand-ins for any legacy call, and for any query of a size. They keep the real one's signature.
#include <tuple>
#include <type_traits>

#include <cudnn.h>

extern "C" cudnnStatus_t fake_size(size_t *);
extern "C" cudnnStatus_t fake_launch(const void **, int);

template <class T> const void *pointer_in(T argument) {
  if constexpr (std::is_pointer_v<T>) return argument;
  return nullptr;
}
template <class... Types> auto stand_in(cudnnStatus_t (*)(Types...)) {
  return [](Types... arguments) {
    auto last = std::get<sizeof...(Types) - 1>(std::tuple(arguments...));
    const void *pointers[] = {pointer_in(arguments)...};
    if constexpr (std::is_same_v<decltype(last), size_t *>) return fake_size(last);
    else return fake_launch(pointers, sizeof...(Types));
  };
}
