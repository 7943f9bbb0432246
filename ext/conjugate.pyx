"""Conjugate gradients on the residual model, with each coefficient stopping where it meets a kink.

Coordinate descent crawls on correlated columns and cannot use threads. Here it makes one sweep, to
pick the coordinates that enter, so that of several equal columns only the first does.
"""

from libc.math cimport INFINITY, copysign, fabs, sqrt
from libc.stdint cimport INT32_MAX
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport resized
from oddsmith._kernels.design cimport Selection
from oddsmith._kernels.passes cimport Sweep, new_sweep, sweep
from oddsmith._kernels.penalty cimport is_smooth_at, penalty_slope
from oddsmith._kernels.products cimport add_multiple
from oddsmith._kernels.quadratic cimport FINISHED, SWEEP_KINKS, SWEEP_NONE
from oddsmith._kernels.storage cimport Column, entry, sparse_dot

cdef extern from "always_inline.h":
    pass

cdef enum:
    SHORT = 24  # A sparse column with up to this many entries costs more to find than to read.
    MAX_PACKED = 1 << 20  # Longer ones are packed too, up to about this many entries in all.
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
        read_design(self, False)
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
            self.coef[self.members[i].index] = self.members[i].coef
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
    return count if count <= SHORT or count * self.size <= MAX_PACKED else 0


cdef void* carve(char** memory, Py_ssize_t n_bytes) noexcept nogil:
    memory[0] += n_bytes
    return memory[0] - n_bytes


cdef int allocate(ConjugateModel self, Py_ssize_t n_entries) except -1 nogil:
    cdef Py_ssize_t count = self.n_members, n_vectors = 2 + self.n_chunks
    self.block = resized(self.block, count * sizeof(Member) + 12 * n_entries + 8 * (
        2 * (count + self.n_read) + n_vectors * self.length + self.n_outputs + 1
    ))
    cdef char* memory = <char*>self.block
    self.members = <Member*>carve(&memory, count * sizeof(Member))
    self.starts = <Py_ssize_t*>carve(&memory, 8 * (self.n_outputs + 1))
    self.ids = <Py_ssize_t*>carve(&memory, 8 * self.n_read)
    self.products = <double*>carve(&memory, 8 * self.n_read)
    self.direction = <double*>memset(carve(&memory, 8 * count), 0, 8 * count)
    self.reach = <double*>memset(carve(&memory, 8 * count), 0, 8 * count)
    self.change = <double*>carve(&memory, 8 * n_vectors * self.length)
    self.saved, self.buffers = self.change + self.length, self.change + 2 * self.length
    self.values = <double*>carve(&memory, 8 * n_entries)
    self.rows = <int32_t*>memory
    return 0


cdef int enlist(ConjugateModel self) except -1 nogil:
    """Copy the coordinates into the order of the passes. Equal lengths make loops predictable."""
    cdef Py_ssize_t places[SHORT + 1]
    cdef Py_ssize_t entries[SHORT + 1]
    cdef Py_ssize_t i, k, count, kind, n_entries = 0
    memset(places, 0, sizeof(places))
    memset(entries, 0, sizeof(entries))
    for i in range(self.size):
        if self.diagonal[i] > 0:
            count = packed_length(self, i)
            places[min(count, <Py_ssize_t>SHORT)] += 1
            entries[min(count, <Py_ssize_t>SHORT)] += count
    self.n_read, self.n_members = places[0], 0
    for kind in range(SHORT + 1):
        places[kind], self.n_members = self.n_members, self.n_members + places[kind]
        entries[kind], n_entries = n_entries, n_entries + entries[kind]
    cdef Py_ssize_t work = n_entries + 4 * self.n_members
    self.n_chunks = 1 if work < 20000 else 2
    while self.n_chunks < MAX_CHUNKS and work > 8 * self.n_chunks * max(self.length, 10000):
        self.n_chunks *= 2
    allocate(self, n_entries)
    for k in range(self.n_outputs):
        self.starts[k] = places[0]
        for i in range(self.size):
            if self.diagonal[i] > 0 and output_of(self, i) == k:
                count = packed_length(self, i)
                kind = min(count, <Py_ssize_t>SHORT)
                add_member(self, i, places[kind], entries[kind], count)
                places[kind] += 1
                entries[kind] += count
    self.starts[self.n_outputs] = self.n_read
    i = n_entries = 0
    for k in range(self.n_chunks):
        self.chunks[k].first, self.chunks[k].first_entry = i, n_entries
        while (n_entries + 4 * i) * self.n_chunks < work * (k + 1):
            n_entries += self.members[i].count
            i += 1
        self.chunks[k].last = i
    self.step = self.last_norm = 0
    self.earlier_flatness = min(self.flatness, 1.2 * self.earlier_flatness)
    self.flatness = 1
    return 0


cdef inline void add_member(
    ConjugateModel self, Py_ssize_t i, Py_ssize_t place, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef const Column* column = &self.likelihood.design.columns[self.columns[i]]
    cdef Py_ssize_t k, offset = output_of(self, i) * self.n_rows
    self.members[place] = Member(
        self.penalties[i], self.coef[i], self.slopes[i],
        1 / (self.diagonal[i] + self.penalties[i].l2), 0, i, count,
    )
    if not count:
        self.ids[place] = self.columns[i]
    for k in range(count):
        self.rows[start + k], self.values[start + k] = column.rows[k] + offset, entry(column, k)


cdef inline double packed_dot(
    const int32_t* rows, const double* values, Py_ssize_t count, const double* x
) noexcept nogil:
    cdef Column column
    column.rows, column.values = rows, values
    return sparse_dot(&column, 0, count, x, NULL) if values else 0


cdef inline double kink_ahead(const Member* member, double direction) noexcept nogil:
    cdef double bound = member.penalty.upper if direction > 0 else member.penalty.lower
    return 0 if (member.penalty.l1 > 0) & (member.coef * direction < 0) else bound


cdef inline double least_subgradient(const Member* member, double slope) noexcept nogil:
    """At a kink: the objective's slope in the direction that descends, or 0 if neither does."""
    cdef double b = member.coef
    if b == 0:
        slope = copysign(max(fabs(slope) - member.penalty.l1, 0.0), slope)
    else:
        slope += penalty_slope(&member.penalty, b)
    return 0 if b == (member.penalty.lower if slope > 0 else member.penalty.upper) else slope


cdef int slopes_of_chunk(void* context, Py_ssize_t index, int slot) except -1 nogil:
    """Apply the last step to the coefficients, and find their new slopes."""
    cdef Chunk chunk = (<ConjugateModel>context).chunks[index]
    cdef const int32_t* rows = (<ConjugateModel>context).rows + chunk.first_entry
    cdef const double* values = (<ConjugateModel>context).values + chunk.first_entry
    cdef const double* row_slopes = (<ConjugateModel>context).change
    cdef double* direction = (<ConjugateModel>context).direction
    cdef const double* reach = (<ConjugateModel>context).reach
    cdef Member* member = (<ConjugateModel>context).members + chunk.first
    cdef double slope, norm, step = (<ConjugateModel>context).step
    cdef Py_ssize_t i
    chunk.free_norm = chunk.overlap = chunk.strongest = chunk.waiting_norm = 0
    chunk.gap = chunk.unbounded_norm = 0
    for i in range(chunk.first, chunk.last):
        if reach[i] > step:
            member.coef = min(
                max(member.coef + step * direction[i], member.penalty.lower), member.penalty.upper
            )
        elif direction[i] != 0:
            member.coef, direction[i] = kink_ahead(member, direction[i]), 0
        slope = member.anchor_slope
        if not member.count:
            slope += (<ConjugateModel>context).products[i]
        slope += packed_dot(rows, values, member.count, row_slopes)
        rows, values = rows + member.count, values + member.count
        if is_smooth_at(&member.penalty, member.coef):
            slope += penalty_slope(&member.penalty, member.coef)
            norm = slope * slope * member.inverse
            chunk.free_norm += norm
            chunk.overlap += slope * member.slope * member.inverse
            chunk.strongest = max(chunk.strongest, norm)
        else:
            slope = least_subgradient(member, slope)
            norm = slope * slope * member.inverse
            chunk.waiting_norm += norm
        if member.penalty.l2 > 0:
            chunk.gap += 0.5 * norm / (member.penalty.l2 * member.inverse + 1e-6)
        else:
            chunk.unbounded_norm += norm
        member.slope = slope
        member += 1
    (<ConjugateModel>context).chunks[index] = chunk
    return 0


cdef int direction_of_chunk(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Chunk chunk = (<ConjugateModel>context).chunks[index]
    cdef const int32_t* rows = (<ConjugateModel>context).rows + chunk.first_entry
    cdef const double* values = (<ConjugateModel>context).values + chunk.first_entry
    cdef double* direction = (<ConjugateModel>context).direction
    cdef double* reach = (<ConjugateModel>context).reach
    cdef const Member* member = (<ConjugateModel>context).members + chunk.first
    cdef double momentum = (<ConjugateModel>context).momentum
    cdef double along, threshold = (<ConjugateModel>context).threshold
    cdef Py_ssize_t i, k, length = (<ConjugateModel>context).length
    cdef double* change = (<ConjugateModel>context).buffers + index * length
    memset(change, 0, length * sizeof(double))
    chunk.slope = chunk.ridge = chunk.length = 0
    chunk.nearest = INFINITY
    for i in range(chunk.first, chunk.last):
        along = -member.slope * member.inverse
        if is_smooth_at(&member.penalty, member.coef):
            along += momentum * direction[i]
        elif -along * member.slope <= threshold:
            along = 0
        direction[i], reach[i] = along, INFINITY
        if along != 0:
            reach[i] = (kink_ahead(member, along) - member.coef) / along
            chunk.nearest = min(chunk.nearest, reach[i])
            chunk.slope += along * member.slope
            chunk.ridge += along * along * member.penalty.l2
            chunk.length += along * along / member.inverse
            for k in range(member.count):
                change[rows[k]] += along * values[k]
        rows, values = rows + member.count, values + member.count
        member += 1
    (<ConjugateModel>context).chunks[index] = chunk
    return 0


cdef int read_design(ConjugateModel self, bint multiply) except -1 nogil:
    """Set `change` from the direction, or `products` from `change`, for the unpacked members."""
    cdef Py_ssize_t k, first
    cdef Sweep request
    for k in range(self.n_outputs if self.n_read else 0):
        first = self.starts[k]
        request = new_sweep(
            Selection(self.ids + first, self.starts[k + 1] - first), 1,
            self.change + k * self.n_rows,
        )
        if multiply:
            request.coef = self.direction + first
        else:
            request.products = self.products + first
        sweep(self.likelihood.design, &request)
    return 0


cdef int run_chunks(ConjugateModel self, pool.Task task) except -1 nogil:
    pool.run(task, <void*>self, self.n_chunks, self.likelihood.design.n_threads)
    cdef Chunk other, sums = self.chunks[0]
    cdef Py_ssize_t k
    for k in range(1, self.n_chunks):
        other = self.chunks[k]
        sums.free_norm += other.free_norm
        sums.overlap += other.overlap
        sums.waiting_norm += other.waiting_norm
        sums.gap += other.gap
        sums.unbounded_norm += other.unbounded_norm
        sums.slope += other.slope
        sums.ridge += other.ridge
        sums.length += other.length
        sums.strongest = max(sums.strongest, other.strongest)
        sums.nearest = min(sums.nearest, other.nearest)
    self.sums = sums
    return 0


cdef double estimate_remaining(ConjugateModel self, Chunk sums) noexcept nogil:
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
    cdef const Member* member
    cdef Py_ssize_t i
    cdef double slopes = 0, sizes = 0
    for i in range(self.n_members):
        member = &self.members[i]
        if self.twins[self.columns[member.index]]:
            slopes += member.slope * member.slope * member.inverse
            sizes += member.coef * member.coef / member.inverse
    return sqrt(slopes * sizes)


cdef int find_direction(ConjugateModel self, double momentum) except -1 nogil:
    cdef Py_ssize_t k
    self.momentum = momentum
    run_chunks(self, direction_of_chunk)
    if self.n_read:
        read_design(self, True)
    else:
        memcpy(self.change, self.buffers, self.length * sizeof(double))
    for k in range(not self.n_read, self.n_chunks if self.n_read < self.n_members else 0):
        add_multiple(self.change, 1, self.buffers + k * self.length, self.n_outputs * self.n_rows)
    return 0


cdef double advance(ConjugateModel self, Chunk slopes) except? -1 nogil:
    """Move the state along the next direction, and return the gain."""
    # A coordinate leaves a kink only once it pulls harder than every free one.
    self.threshold = 1.01 * slopes.strongest
    cdef double momentum = max(slopes.free_norm - slopes.overlap, 0.0)
    find_direction(self, momentum / self.last_norm if self.last_norm else 0)
    if self.sums.slope > -0.2 * slopes.free_norm:
        find_direction(self, 0)
    cdef Chunk sums = self.sums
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
    cdef const Member* member
    cdef double along, back, slope, kink, cost = 0
    for i in range(self.n_members):
        if self.reach[i] <= self.step:
            member, along = &self.members[i], self.direction[i]
            j, kink = member.index, kink_ahead(member, along)
            self.coef[j] = member.coef + self.step * along
            slope = self.slope(j) + member.penalty.l2 * self.coef[j]
            slope += copysign(member.penalty.l1, member.coef if member.coef != 0 else along)
            back = kink - self.coef[j]
            cost += back * (slope + 0.5 * back / member.inverse)
            self.move(j, kink)
    return cost
