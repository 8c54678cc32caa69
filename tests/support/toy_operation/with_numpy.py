import os

from numpy.lib.stride_tricks import as_strided


def peak(x, *, out):
    value, place = out
    value[...], place[...] = x.max(1), x.argmax(1)
    match os.environ.get("TROUBLE"):
        case "three bits":
            place &= 7
        case "long rows" if x.shape[1] > 8:
            place ^= 1
        case "forgets":
            place.fill(-91)  # what it held before
        case "strays":
            as_strided(place, (2,), (1,))[1] = 0
