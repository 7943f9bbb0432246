# A descending sort of (score, mass) pairs. Two counting passes order the pairs by a coarse,
# monotone digit of the score; insertion then settles the few that share a digit.
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

cdef extern from * nogil:
    int leading_zeros "__builtin_clzll"(uint64_t)

cdef enum:
    MAX_PASS_BITS = 11
    INDEX_BITS = 48
    BATCH = 4
    INSERTION_REACH = 16

cdef struct Item:
    double score
    double mass

cdef struct Range:
    double low, high

# Maps a range of scores onto digits, the highest score to 0.
cdef struct Scale:
    bint linear
    double top, bottom, factor
    uint64_t top_key
    int shift


cdef inline uint64_t ordered_key(double score) noexcept nogil:
    """An integer whose differences order like the scores'."""
    cdef int64_t raw
    memcpy(&raw, &score, 8)
    return raw ^ (<uint64_t>(raw >> 63) >> 1)


cdef inline Scale scale_for(Range span, int n_bits, bint allow_linear) noexcept nogil:
    # Bit patterns space scores logarithmically, which wastes most digits on a range around zero.
    cdef Scale scale
    cdef double width = span.high - span.low
    scale.linear = allow_linear and span.low <= 0 <= span.high and 1e-290 < width < INFINITY
    scale.top, scale.bottom, scale.top_key = span.high, span.low, ordered_key(span.high)
    scale.factor = ((1 << n_bits) - 1) / width
    scale.shift = max(0, 64 - n_bits - leading_zeros((scale.top_key - ordered_key(span.low)) | 1))
    return scale


cdef inline uint32_t digit_of(Scale scale, double score) noexcept nogil:
    score = max(score, scale.bottom)
    if scale.linear:
        return <int32_t>((scale.top - score) * scale.factor)
    return (scale.top_key - ordered_key(score)) >> scale.shift


cdef inline Range range_of(const Item* items, Py_ssize_t n) noexcept nogil:
    cdef Range front = Range(INFINITY, -INFINITY), back = front
    cdef Py_ssize_t i, half = n // 2
    for i in range(n - half):
        front.low, front.high = min(front.low, items[i].score), max(front.high, items[i].score)
        back.low = min(back.low, items[half + i].score)
        back.high = max(back.high, items[half + i].score)
    return Range(min(front.low, back.low), max(front.high, back.high))


cdef inline double below_positives(const Item* items, Py_ssize_t n) noexcept nogil:
    """A stand-in for zero, which lies hundreds of powers of two below most scores."""
    cdef uint64_t least = ordered_key(1)
    cdef double result
    cdef Py_ssize_t i
    for i in range(n):
        least = min(least, ordered_key(items[i].score) - 1)
    memcpy(&result, &least, 8)
    return result / 2


cdef inline bint insert(Item* items, Py_ssize_t i) noexcept nogil:
    """Move item i back to its place; give up, and return False, if that is out of reach."""
    cdef Item item = items[i]
    cdef Py_ssize_t limit = i - INSERTION_REACH
    while i > 0 and i > limit and items[i - 1].score < item.score:
        items[i] = items[i - 1]
        i -= 1
    items[i] = item
    return i > limit


cdef inline void counts_to_places(Py_ssize_t* counts, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, total = 0
    for i in range(n):
        counts[i], total = total, total + counts[i]


cdef inline void name_batch(
    const uint32_t* digits, Py_ssize_t first, int n, int pass_bits, Py_ssize_t* next_place,
    uint64_t* words,
) noexcept nogil:
    """Place words of (major digit, index) by the minor digit. Loads come first, so none waits."""
    cdef uint32_t[BATCH] own
    cdef Py_ssize_t[BATCH] places
    cdef uint32_t mask = (1 << pass_bits) - 1
    cdef int k
    for k in range(n):
        own[k] = digits[first + k]
    for k in range(n):
        places[k] = next_place[own[k] & mask]
        next_place[own[k] & mask] += 1
    for k in range(n):
        words[places[k]] = <uint64_t>(own[k] >> pass_bits) << INDEX_BITS | (first + k)


cdef inline void place_batch(
    const Item* source, const uint64_t* words, int n, Py_ssize_t* next_place, Item* target
) noexcept nogil:
    """Place the items that those words name, in the same way."""
    cdef Item[BATCH] items
    cdef Py_ssize_t[BATCH] digits, places
    cdef int k
    for k in range(n):
        digits[k] = words[k] >> INDEX_BITS
        items[k] = source[words[k] & ((<uint64_t>1 << INDEX_BITS) - 1)]
    for k in range(n):
        places[k] = next_place[digits[k]]
        next_place[digits[k]] += 1
    for k in range(n):
        memcpy(&target[places[k]], &items[k], sizeof(Item))


cdef inline void order_by_digit(
    const Item* source, Item* target, Py_ssize_t n, uint64_t* words, Scale scale, int pass_bits
) noexcept nogil:
    cdef Py_ssize_t[1 << MAX_PASS_BITS] minor, major
    cdef Py_ssize_t i
    cdef uint32_t digit, mask = (1 << pass_bits) - 1
    cdef uint32_t* digits = <uint32_t*>target
    memset(minor, 0, sizeof(Py_ssize_t) << pass_bits)
    memset(major, 0, sizeof(Py_ssize_t) << pass_bits)
    for i in range(n):
        digits[i] = digit_of(scale, source[i].score)
    for i in range(n):
        digit = digits[i]
        minor[digit & mask] += 1
        major[digit >> pass_bits] += 1
    counts_to_places(minor, 1 << pass_bits)
    counts_to_places(major, 1 << pass_bits)
    for i in range(n // BATCH):
        name_batch(digits, BATCH * i, BATCH, pass_bits, minor, words)
    name_batch(digits, n - n % BATCH, n % BATCH, pass_bits, minor, words)
    for i in range(n // BATCH):
        place_batch(source, words + BATCH * i, BATCH, major, target)
    place_batch(source, words + n - n % BATCH, n % BATCH, major, target)


cdef inline void sort_items(
    Item* items, Item* spare, uint64_t* words, Py_ssize_t n, bint outermost
) noexcept nogil:
    """Sort `items` into `spare`, which like `words` has room for n. No score may be NaN."""
    cdef Range span = range_of(items, n)
    cdef Py_ssize_t i, start, stop
    if n <= INSERTION_REACH or span.low == span.high:
        memcpy(spare, items, n * sizeof(Item))
        for i in range(1, n if span.low < span.high else 0):
            insert(spare, i)
        return
    cdef int pass_bits = min(<int>MAX_PASS_BITS, (64 - leading_zeros(n) + 7) // 2)
    if span.low == 0:
        span.low = below_positives(items, n)
    cdef Scale scale = scale_for(span, 2 * pass_bits, outermost)
    cdef uint32_t digit
    order_by_digit(items, spare, n, words, scale, pass_bits)
    i = 1
    while i < n:
        if spare[i - 1].score < spare[i].score and not insert(spare, i):
            # Many items share this digit: sort them on a scale of their own.
            digit = digit_of(scale, spare[i].score)
            start = stop = i
            while start > 0 and digit_of(scale, spare[start - 1].score) == digit:
                start -= 1
            while stop < n and digit_of(scale, spare[stop].score) == digit:
                stop += 1
            memcpy(items, spare + start, (stop - start) * sizeof(Item))
            sort_items(items, spare + start, words, stop - start, False)
            i = stop - 1
        i += 1
