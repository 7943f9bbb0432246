"""Conjugate gradients on the residual model, with each coefficient stopping where it meets a kink.

Coordinate descent crawls on correlated columns and cannot use threads. Here it makes one sweep, to
pick the coordinates that enter, so that of several equal columns only the first does.
"""

from libc.math cimport INFINITY, copysign, sqrt
from libc.stdint cimport INT32_MAX
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport aligned, resized
from oddsmith._kernels.design cimport Selection
from oddsmith._kernels.pages cimport in_huge_pages
from oddsmith._kernels.passes cimport Sweep, new_sweep, sweep
from oddsmith._kernels.penalty cimport Penalty
from oddsmith._kernels.products cimport add_multiple
from oddsmith._kernels.quadratic cimport FINISHED, SWEEP_KINKS, SWEEP_NONE
from oddsmith._kernels.simd cimport (
    LANES,
    as_bits,
    as_vec,
    bits,
    choose,
    lane,
    larger,
    largest,
    less,
    load,
    magnitude,
    splat,
    store,
    total,
)
from oddsmith._kernels.storage cimport Column, entry

cdef extern from "always_inline.h":
    pass

cdef enum:
    SHORT = 24  # A sparse column with up to this many entries costs more to find than to read.
    MAX_PACKED = 1 << 20  # Longer ones are packed too, up to about this many entries in all,
    LONGEST = 2047  # and this many each.
    MEMBER_WORK = 4  # What a member costs a pass, in entries.
    PATIENCE = 200  # Steps after which what is `acceptable` will do.


cdef class ConjugateModel(ResidualModel):
    def __init__(self, likelihood):
        super().__init__(likelihood)
        self.flatness = self.earlier_flatness = 0.05

    def __dealloc__(self):
        free(self.block)

    cdef int accelerate(self, double gain, Py_ssize_t flips) except -1 nogil:
        cdef Py_ssize_t i
        if self.rounds == 0:
            # The intercept's own step.
            if self.profiled:
                self.gain = 0.5 * self.slopes[0] ** 2 / self.total_curvature
            return SWEEP_KINKS
        if self.rounds == 1:
            enlist(self)
        self.row_slopes(self.change)
        read_design(self, self.change, False)
        run_chunks(self, slopes_of_chunk)
        self.remaining = estimate_remaining(self, self.sums)
        cdef double allowed = max(self.tolerance, self.acceptable * (self.rounds > PATIENCE))
        if self.twins and self.remaining <= allowed:
            self.remaining += left_between_twins(self)
        if self.remaining > allowed:
            self.gains[self.rounds % HISTORY] = advance(self, self.sums)
            self.gain += self.gains[self.rounds % HISTORY]
            return SWEEP_NONE
        for i in range(self.n_members):
            self.coef[self.members[i]] = lane(self.slices[i // LANES].coef, i % LANES)
        if self.profiled:
            self.coef[0] -= self.state[self.length - 1] / self.total_curvature
        return FINISHED


cdef inline Py_ssize_t output_of(ConjugateModel self, Py_ssize_t i) noexcept nogil:
    return self.coordinates[i] // self.likelihood.design.n_columns if self.n_outputs > 1 else 0


cdef inline Py_ssize_t packed_length(ConjugateModel self, Py_ssize_t i) noexcept nogil:
    """How many entries of a coordinate's column to pack: all or none."""
    cdef const Column* column = &self.likelihood.design.columns[self.columns[i]]
    if not column.rows or self.length > INT32_MAX:
        return 0
    cdef Py_ssize_t count = column.bands[self.likelihood.design.n_bands]
    return count if count <= SHORT or count <= LONGEST and count * self.size <= MAX_PACKED else 0


cdef void* carve(char** memory, Py_ssize_t n_bytes) noexcept nogil:
    memory[0] += n_bytes
    return memory[0] - n_bytes


cdef int allocate(ConjugateModel self, Py_ssize_t n_entries) except -1 nogil:
    cdef Py_ssize_t n_slices = (self.n_members + LANES - 1) // LANES, count = n_slices * LANES
    cdef Py_ssize_t n_vectors = 1 + self.n_chunks + (self.n_read > 0)
    cdef Py_ssize_t n_bytes = 64 + n_slices * sizeof(Slice) + 12 * n_entries + 8 * (
        4 * count + n_slices + self.size + self.n_read + n_vectors * self.length
        + self.n_outputs + 2
    )
    if n_bytes > self.room:
        self.block, self.room = resized(self.block, n_bytes * 5 // 4), n_bytes * 5 // 4
        in_huge_pages(self.block, self.room)
    cdef char* memory = <char*>aligned(self.block)
    self.slices = <Slice*>carve(&memory, n_slices * sizeof(Slice))
    self.direction = <double*>carve(&memory, 8 * count)
    self.reach = <double*>carve(&memory, 8 * count)
    self.products = <double*>carve(&memory, 8 * count)
    self.values = <double*>carve(&memory, 8 * n_entries)
    self.members = <Py_ssize_t*>carve(&memory, 8 * count)
    self.places = <Py_ssize_t*>memset(carve(&memory, 8 * self.size), -1, 8 * self.size)
    self.entries = <Py_ssize_t*>carve(&memory, 8 * (n_slices + 1))
    self.starts = <Py_ssize_t*>carve(&memory, 8 * (self.n_outputs + 1))
    self.ids = <Py_ssize_t*>carve(&memory, 8 * self.n_read)
    self.saved = <double*>carve(&memory, 8 * n_vectors * self.length)
    self.change, self.rows = self.saved + self.length, <int32_t*>memory
    return 0


cdef int enlist(ConjugateModel self) except -1 nogil:
    """Copy the coordinates into slices. Sorted by length, those of a slice need little padding."""
    cdef Py_ssize_t places[LONGEST + 2]
    cdef Py_ssize_t i, k, count, n_entries = 0
    memset(places, 0, sizeof(places))
    for i in range(self.size):
        if self.diagonal[i] > 0:
            places[packed_length(self, i) + 1] += 1
    for count in range(LONGEST + 1):
        n_entries += count * places[count + 1]
        places[count + 1] += places[count]
    self.n_read, self.n_members = places[1], places[LONGEST + 1]
    cdef Py_ssize_t work = n_entries + MEMBER_WORK * self.n_members
    self.n_chunks = 1 if work < 20000 else 2
    while self.n_chunks < MAX_CHUNKS and work > 8 * self.n_chunks * max(self.length, 10000):
        self.n_chunks *= 2
    allocate(self, n_entries + 2 * LANES * LONGEST)
    lay_out(self, places)
    for k in range(self.n_outputs):
        self.starts[k] = places[0]
        for i in range(self.size):
            if self.diagonal[i] > 0 and output_of(self, i) == k:
                count = packed_length(self, i)
                self.members[places[count]], self.places[i] = i, places[count]
                places[count] += 1
    self.starts[self.n_outputs] = self.n_read
    for i in range(self.n_members, (self.n_members + LANES - 1) // LANES * LANES):
        pack_member(self, -1, i)
    pool.run(pack_chunk, <void*>self, self.n_chunks, self.likelihood.design.n_threads)
    self.step = self.last_norm = 0
    self.earlier_flatness = min(self.flatness, 1.2 * self.earlier_flatness)
    self.flatness = 1
    return 0


cdef void lay_out(ConjugateModel self, const Py_ssize_t* places) noexcept nogil:
    """From the first member of each length, place the slices' entries and cut equal chunks."""
    cdef Py_ssize_t k, s, count = 0, n_slices = (self.n_members + LANES - 1) // LANES
    self.entries[0] = self.chunks[0] = 0
    for s in range(n_slices):
        while places[count + 1] < min((s + 1) * LANES, self.n_members):
            count += 1
        self.entries[s + 1] = self.entries[s] + LANES * count
    cdef Py_ssize_t work = self.entries[n_slices] + MEMBER_WORK * LANES * n_slices
    s = 0
    for k in range(1, self.n_chunks + 1):
        while (self.entries[s] + MEMBER_WORK * LANES * s) * self.n_chunks < work * k:
            s += 1
        self.chunks[k] = s


cdef int pack_chunk(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef const Py_ssize_t* places = (<ConjugateModel>context).places
    cdef Py_ssize_t i, size = (<ConjugateModel>context).size
    cdef Py_ssize_t n_chunks = (<ConjugateModel>context).n_chunks
    for i in range(index * size // n_chunks, (index + 1) * size // n_chunks):
        if places[i] >= 0:
            pack_member(<ConjugateModel>context, i, places[i])
    return 0


cdef inline void pack_member(ConjugateModel self, Py_ssize_t i, Py_ssize_t place) noexcept nogil:
    """Fill one lane with coordinate i or, for -1, with a coefficient that cannot move."""
    cdef Py_ssize_t k, offset, s = place // LANES, at = self.entries[s] + place % LANES
    cdef double[8] fields = [0, 0, 0, 0, 0, 0, 1, 0]  # A `Slice`'s.
    cdef Column column
    if i >= 0:
        memcpy(fields, &self.penalties[i], sizeof(Penalty))
        fields[4], fields[5] = self.coef[i], self.slopes[i]
        fields[6] = 1 / (self.diagonal[i] + self.penalties[i].l2)
        if place < self.n_read:
            self.ids[place] = self.columns[i]
        column = self.likelihood.design.columns[self.columns[i]]
        offset = output_of(self, i) * self.n_rows
        for k in range(packed_length(self, i)):
            self.rows[at], self.values[at] = column.rows[k] + offset, entry(&column, k)
            at += LANES
    for k from at <= k < self.entries[s + 1] by LANES:
        self.rows[k], self.values[k] = 0, 0
    for k in range(8):
        (<double*>(self.slices + s))[k * LANES + place % LANES] = fields[k]
    self.direction[place], self.reach[place], self.products[place] = 0, INFINITY, 0


cdef inline vec smaller(vec a, vec b) noexcept nogil:
    return choose(less(b, a), b, a)


cdef inline vec only(bits mask, vec a) noexcept nogil:
    return as_vec(mask & as_bits(a))


cdef inline vec signed_like(vec size, vec a) noexcept nogil:
    return as_vec(as_bits(size) | as_bits(a) & as_bits(splat(-0.0)))


cdef inline bits is_nonzero(vec a) noexcept nogil:
    return less(splat(0), magnitude(a))


cdef inline bits is_free(const Slice* each) noexcept nogil:
    return (is_nonzero(each.coef) | ~is_nonzero(each.l1)) & (
        less(each.lower, each.coef) & less(each.coef, each.upper)
    )


cdef inline vec kink_ahead(const Slice* each, vec direction) noexcept nogil:
    cdef vec bound = choose(less(splat(0), direction), each.upper, each.lower)
    return only(~(is_nonzero(each.l1) & less(each.coef * direction, splat(0))), bound)


cdef inline vec least_subgradient(const Slice* each, vec slope) noexcept nogil:
    """The objective's slope: at a kink, in the direction that descends, or 0 if neither does."""
    slope = choose(
        is_nonzero(each.coef), slope + signed_like(each.l1, each.coef) + each.l2 * each.coef,
        signed_like(larger(magnitude(slope) - each.l1, splat(0)), slope),
    )
    cdef vec room = choose(less(splat(0), slope), each.coef - each.lower, each.upper - each.coef)
    return only(less(splat(0), room), slope)


cdef inline vec packed_dots(ConjugateModel self, Py_ssize_t s, const double* x) noexcept nogil:
    cdef const int32_t* rows = self.rows
    cdef const double* values = self.values
    cdef double[LANES] factors
    cdef vec sums = splat(0)
    cdef Py_ssize_t j, k, stop = self.entries[s + 1]
    for k from self.entries[s] <= k < stop by LANES:
        for j in range(LANES):
            factors[j] = x[rows[k + j]]
        sums = sums + load(values + k) * load(factors)
    return sums


cdef inline void add_packed(
    ConjugateModel self, Py_ssize_t s, vec factors, double* out
) noexcept nogil:
    cdef const int32_t* rows = self.rows
    cdef const double* values = self.values
    cdef Py_ssize_t j, k, stop = self.entries[s + 1]
    for k from self.entries[s] <= k < stop by LANES:
        for j in range(LANES):
            out[rows[k + j]] += lane(factors, j) * values[k + j]


cdef int slopes_of_chunk(void* context, Py_ssize_t index, int slot) except -1 nogil:
    find_slopes(<ConjugateModel>context, index)
    return 0


cdef inline void find_slopes(ConjugateModel self, Py_ssize_t chunk) noexcept nogil:
    """Apply the last step to the coefficients, and find their new slopes."""
    cdef vec free_norm, overlap, strongest, gap, unbounded_norm, along, slope, norm
    cdef vec step = splat(self.step)
    cdef bits mask
    cdef Slice* each
    cdef Py_ssize_t s
    free_norm = overlap = strongest = gap = unbounded_norm = splat(0)
    for s in range(self.chunks[chunk], self.chunks[chunk + 1]):
        each, along = self.slices + s, load(self.direction + s * LANES)
        mask = less(step, load(self.reach + s * LANES))
        each.coef = choose(
            mask, smaller(larger(each.coef + step * along, each.lower), each.upper),
            kink_ahead(each, along),
        )
        slope = each.anchor_slope + packed_dots(self, s, self.change)
        if s * LANES < self.n_read:
            slope = slope + load(self.products + s * LANES)
        slope = least_subgradient(each, slope)
        norm, mask = slope * slope * each.inverse, is_free(each)
        free_norm, strongest = free_norm + only(mask, norm), larger(strongest, only(mask, norm))
        overlap = overlap + only(mask, slope * each.slope * each.inverse)
        mask = is_nonzero(each.l2)
        gap = gap + only(mask, 0.5 * norm / (each.l2 * each.inverse + 1e-6))
        unbounded_norm, each.slope = unbounded_norm + only(~mask, norm), slope
    self.parts[chunk] = Sums(
        total(free_norm), total(overlap), largest(strongest), total(gap), total(unbounded_norm),
        0, 0, 0, 0,
    )


cdef int direction_of_chunk(void* context, Py_ssize_t index, int slot) except -1 nogil:
    spread_direction(<ConjugateModel>context, index)
    return 0


cdef inline void spread_direction(ConjugateModel self, Py_ssize_t chunk) noexcept nogil:
    """Find the members' next direction, and their share of the change along it."""
    cdef vec slope, ridge, length, along, reach, nearest = splat(INFINITY)
    cdef vec momentum = splat(self.momentum), threshold = splat(self.threshold)
    cdef double* change = <double*>memset(self.change + chunk * self.length, 0, 8 * self.length)
    cdef const Slice* each
    cdef Py_ssize_t s
    slope = ridge = length = splat(0)
    for s in range(self.chunks[chunk], self.chunks[chunk + 1]):
        each = self.slices + s
        along = -each.slope * each.inverse
        along = choose(
            is_free(each), along + momentum * load(self.direction + s * LANES),
            only(less(threshold, -along * each.slope), along),
        )
        reach = choose(
            is_nonzero(along), (kink_ahead(each, along) - each.coef) / along, splat(INFINITY)
        )
        store(self.direction + s * LANES, along)
        store(self.reach + s * LANES, reach)
        nearest, slope = smaller(nearest, reach), slope + along * each.slope
        ridge, length = ridge + along * along * each.l2, length + along * along / each.inverse
        add_packed(self, s, along, change)
    self.parts[chunk] = Sums(
        0, 0, 0, 0, 0, total(slope), total(ridge), total(length), -largest(-nearest)
    )


cdef int read_design(ConjugateModel self, double* values, bint multiply) except -1 nogil:
    """Set `values` from the direction, or `products` from `values`, for the unpacked members."""
    cdef Py_ssize_t k, first
    cdef Sweep request
    for k in range(self.n_outputs if self.n_read else 0):
        first = self.starts[k]
        request = new_sweep(
            Selection(self.ids + first, self.starts[k + 1] - first), 1, values + k * self.n_rows
        )
        if multiply:
            request.coef = self.direction + first
        else:
            request.products = self.products + first
        sweep(self.likelihood.design, &request)
    return 0


cdef int run_chunks(ConjugateModel self, pool.Task task) except -1 nogil:
    pool.run(task, <void*>self, self.n_chunks, self.likelihood.design.n_threads)
    cdef Sums other, sums = self.parts[0]
    cdef Py_ssize_t k
    for k in range(1, self.n_chunks):
        other = self.parts[k]
        sums.free_norm += other.free_norm
        sums.overlap += other.overlap
        sums.gap += other.gap
        sums.unbounded_norm += other.unbounded_norm
        sums.slope += other.slope
        sums.ridge += other.ridge
        sums.length += other.length
        sums.strongest = max(sums.strongest, other.strongest)
        sums.nearest = min(sums.nearest, other.nearest)
    self.sums = sums
    return 0


cdef double estimate_remaining(ConjugateModel self, Sums sums) noexcept nogil:
    """A ridge term bounds what is left to gain. Without one, take the worse of two estimates:
    from the flattest direction met lately, and from the gains continuing to fall as a power.

    Both have a margin: dependent columns, such as nested factors', hide flatter directions.
    """
    cdef Py_ssize_t k, steps = self.rounds - 1, window = min(steps // 4 + 2, <Py_ssize_t>HISTORY)
    cdef double recent = 0, norm = sums.unbounded_norm
    if steps < 4:
        return sums.gap + 1e4 * norm
    for k in range(window):
        recent += self.gains[(steps - k) % HISTORY]
    return sums.gap + min(1e7 * norm, max(
        2 * recent * steps / window, 10 * norm / min(self.flatness, self.earlier_flatness)
    ))


cdef double left_between_twins(ConjugateModel self) noexcept nogil:
    """Between nearly equal columns the objective is all but linear, so no rate of descent tells
    what is left. It is about their slopes times the weight that they could exchange."""
    cdef const Slice* each
    cdef Py_ssize_t i
    cdef double slopes = 0, sizes = 0
    for i in range(self.n_members):
        if self.twins[self.columns[self.members[i]]]:
            each = self.slices + i // LANES
            slopes += lane(each.slope * each.slope * each.inverse, i % LANES)
            sizes += lane(each.coef * each.coef / each.inverse, i % LANES)
    return sqrt(slopes * sizes)


cdef int find_direction(ConjugateModel self, double momentum) except -1 nogil:
    cdef Py_ssize_t k
    self.momentum = momentum
    run_chunks(self, direction_of_chunk)
    read_design(self, self.change + self.n_chunks * self.length, True)
    for k in range(1, self.n_chunks + (self.n_read > 0)):
        add_multiple(self.change, 1, self.change + k * self.length, self.n_outputs * self.n_rows)
    return 0


cdef double advance(ConjugateModel self, Sums slopes) except? -1 nogil:
    """Move the state along the next direction, and return the gain."""
    # A coordinate leaves a kink only once it pulls harder than every free one.
    self.threshold = 1.01 * slopes.strongest
    cdef double momentum = max(slopes.free_norm - slopes.overlap, 0.0)
    find_direction(self, momentum / self.last_norm if self.last_norm else 0)
    if self.sums.slope > -0.2 * slopes.free_norm:
        find_direction(self, 0)
    cdef Sums sums = self.sums
    self.last_norm = -sums.slope
    cdef double gain, curvature = max(self.complete(self.change) + sums.ridge, 1e-12 * sums.length)
    self.flatness = min(self.flatness, curvature / sums.length)
    self.step = -sums.slope / curvature
    if sums.nearest <= self.step:
        memcpy(self.saved, self.state, self.length * sizeof(double))
    while True:
        add_multiple(self.state, self.step, self.change, self.length)
        gain = -self.step * (sums.slope + 0.5 * self.step * curvature)
        if self.step < sums.nearest:
            return gain
        gain -= pull_back(self)
        if gain > -0.1 * self.step * sums.slope or self.step == sums.nearest:
            return gain
        memcpy(self.state, self.saved, self.length * sizeof(double))
        self.step = max(0.4 * self.step, sums.nearest)


cdef double pull_back(ConjugateModel self) noexcept nogil:
    """Return to its kink each member that the step carries past one. Returns what that costs."""
    cdef Py_ssize_t i, j
    cdef const Slice* each
    cdef double along, back, coef, slope, kink, cost = 0
    for i in range(self.n_members):
        if self.reach[i] <= self.step:
            j, each, along = self.members[i], self.slices + i // LANES, self.direction[i]
            coef, kink = lane(each.coef, i % LANES), lane(kink_ahead(each, splat(along)), i % LANES)
            self.coef[j] = coef + self.step * along
            slope = self.slope(j) + self.penalties[j].l2 * self.coef[j]
            slope += copysign(self.penalties[j].l1, coef if coef != 0 else along)
            back = kink - self.coef[j]
            cost += back * (slope + 0.5 * back * (self.diagonal[j] + self.penalties[j].l2))
            self.move(j, kink)
    return cost
