/* Calls a function of up to 12 word-sized arguments in a loop: the floor under any wrapper. */
#include <stdint.h>

typedef intptr_t word;

int repeat(int (*f)(word, word, word, word, word, word, word, word, word, word, word, word),
           const word *a, int count) {
    int status = 0;
    while (count-- && !status)
        status = f(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
    return status;
}
