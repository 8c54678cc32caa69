/* Records C calls and repeats them in a loop: the floor under any wrapper.

   One signature serves them all. The 64-bit Linux conventions pass words and doubles apart, and a
   function ignores arguments beyond its own. */
#include <stdint.h>

#define EIGHT(f, n) f(n##0), f(n##1), f(n##2), f(n##3), f(n##4), f(n##5), f(n##6), f(n##7)
#define ALL(f) EIGHT(f, 00), EIGHT(f, 01), EIGHT(f, 02), EIGHT(f, 03) /* 0 to 31, in octal */
#define PARAMETER(n) intptr_t word##n
#define GIVEN(n) word##n
#define KEPT(n) call->words[n]

typedef int Function(ALL(PARAMETER), double, double);

static struct Call {
    Function *function;
    intptr_t words[32];
    double reals[2];
} calls[64];
static int recorded;

void forget(void) { recorded = 0; }

/* `record` takes the arguments of the function that was last named. */
void name(Function *function) { calls[recorded].function = function; }

void record(ALL(PARAMETER), double first, double second) {
    calls[recorded] = (struct Call){calls[recorded].function, {ALL(GIVEN)}, {first, second}};
    recorded++;
}

int repeat(int count) {
    int status = 0;
    while (count--)
        for (struct Call *call = calls; call < calls + recorded; call++)
            status |= call->function(ALL(KEPT), call->reals[0], call->reals[1]);
    return status;
}
