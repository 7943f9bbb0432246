"""Which coordinates a penalised step may move, and which quadratic model it uses for them."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from oddsmith._kernels.arrays cimport data_of, doubles, indices
from oddsmith._kernels.compressed cimport first_at_least
from oddsmith._kernels.design cimport Plan
from oddsmith._kernels.penalty cimport penalty_value, pull_from_zero, stop_at_kink
from oddsmith._kernels.quadratic cimport Quadratic

cnp.import_array()

cdef Py_ssize_t MAX_GRAM = 6000, MAX_ROUNDS = 200000
# A coordinate this close to entering brings in all that are nearly so: the Gram grows in batches.
cdef double IMMINENT = 0.99, NEAR = 0.94


cdef class WorkingSet:
    """`penalties` has a row (l1, l2, lower, upper) for each column, at lambda = 1."""

    def __init__(self, Likelihood likelihood not None, cnp.ndarray penalties not None):
        self.likelihood, self.owners = likelihood, [penalties, None, None, None]
        self.penalties = <Penalty*>doubles(penalties, 4 * likelihood.design.n_columns)
        self.gram, self.residual = GramModel(likelihood), ConjugateModel(likelihood)
        self.model, self.uses_gram = <void*>self.gram, True
        self.gram.freeze()

    def members(self):
        """The column of each coordinate in the set."""
        cdef Quadratic model = <Quadratic>self.model
        cdef Py_ssize_t i
        result = np.empty(model.size, np.intp)
        cdef Py_ssize_t* out = indices(result, model.size)
        for i in range(model.size):
            out[i] = self.chosen.ids[model.slots[i] % self.chosen.count]
        return result

    cdef int choose_from(self, Selection chosen, Selection columns, bint eager) except -1:
        """Take new, sorted candidates, which include the members. `eager` admits all at once."""
        cdef Quadratic model = <Quadratic>self.model
        cdef Py_ssize_t i, output, place, column, n_columns = self.likelihood.design.n_columns
        self.columns, self.eager = columns, eager
        self.n_slots = self.likelihood.loss.n_outputs * columns.count
        self.owners[1] = np.zeros(self.n_slots, np.bool_)
        self.admitted = <char*>data_of(self.owners[1], cnp.NPY_BOOL, self.n_slots)
        self.owners[2] = np.empty((columns.count, 4))
        self.units = <Penalty*>doubles(self.owners[2], 4 * columns.count)
        for i in range(columns.count):
            self.units[i] = self.penalties[chosen.ids[i]]
        cdef Plan plan
        self.likelihood.design.plan(columns, 1, &plan)
        free(plan.columns)
        self.entries_per_column = plan.entries / max(plan.count, 1)
        for i in range(model.size):
            output = model.slots[i] // self.chosen.count
            column = self.chosen.ids[model.slots[i] % self.chosen.count]
            place = first_at_least(<const int64_t*>chosen.ids, 0, chosen.count, column)
            if place == chosen.count or chosen.ids[place] != column:
                raise ValueError("the candidates must include the working set")
            model.slots[i] = output * chosen.count + place
            model.coordinates[i] = output * n_columns + columns.ids[place]
            self.admitted[model.slots[i]] = True
        self.owners[3] = np.empty(chosen.count, np.intp)
        self.chosen = Selection(indices(self.owners[3], chosen.count), chosen.count)
        memcpy(<void*>self.chosen.ids, chosen.ids, chosen.count * sizeof(Py_ssize_t))
        return 0

    cdef double total_penalty(self, const double* coef) noexcept nogil:
        cdef Py_ssize_t k, j
        cdef double result = 0
        for k from 0 <= k < self.n_slots by self.columns.count:
            for j in range(self.columns.count):
                result += penalty_value(&self.units[j], coef[k + j])
        return self.lam * result

    cdef int grow(self) except -1 nogil:
        """Admit what the gradient calls for, and store the Hessian for as long as that pays."""
        cdef Py_ssize_t i, room = 64 + self.gram.size // 4
        cdef double closeness = NEAR
        self.crowded = False
        if not self.uses_gram:
            admit(self, NEAR, False)
        elif admit(self, IMMINENT, True):
            # Far from the optimum most violators never enter, so the strongest go first. A crowd
            # of equals, such as columns with one entry each, goes together.
            while (not self.eager and closeness < 100 and admit(self, closeness, True) > room
                   and admit(self, 1.05 * closeness, True) > room // 4):
                closeness *= 1.05
            admit(self, closeness, False)
            self.crowded = closeness > IMMINENT and admit(self, IMMINENT, True)
        if self.uses_gram and self.gram.size > self.gram.n_known and not (
            self.affords_gram(self.gram.size)
        ):
            self.model, self.uses_gram, self.crowded = <void*>self.residual, False, False
            self.shed()
        cdef const Py_ssize_t* slots = (<Quadratic>self.model).slots
        cdef Penalty* penalties = (<Quadratic>self.model).penalties
        for i in range((<Quadratic>self.model).size):
            penalties[i] = self.units[
                slots[i] if slots[i] < self.columns.count else slots[i] % self.columns.count
            ]
            penalties[i].l1 *= self.lam
            penalties[i].l2 *= self.lam
        return 0

    cdef int misses_any(self) except -1 nogil:
        """Whether the gradient would move a coordinate that is not in the set."""
        return admit(self, 1, True) > 0

    cdef int affords_gram(self, Py_ssize_t size) except -1 nogil:
        return size <= 600 or size <= MAX_GRAM and (
            self.insists_on_gram or size <= 4 * self.entries_per_column
        )

    cdef int shed(self) except -1 nogil:
        """Choose the set afresh, which drops the coordinates that have moved away."""
        (<Quadratic>self.model).clear()
        memset(self.admitted, 0, self.n_slots)
        admit(self, NEAR, False)
        return 0

    cdef int refresh(self) except -1 nogil:
        """Start a new Gram matrix from the curvature at the last evaluation."""
        self.model, self.uses_gram = <void*>self.gram, True
        self.gram.freeze()
        return self.shed()

    cdef void stop_at_kinks(self, const double* last) noexcept nogil:
        """Pull back each coefficient that has passed zero or a bound on its way from `last`."""
        cdef const Py_ssize_t* slots = (<Quadratic>self.model).slots
        cdef const Penalty* penalties = (<Quadratic>self.model).penalties
        cdef Py_ssize_t i
        cdef double target
        for i in range((<Quadratic>self.model).size):
            target = stop_at_kink(&penalties[i], last[slots[i]], self.coef[slots[i]])
            if self.uses_gram and target != self.coef[slots[i]]:
                self.gram.move(i, target)
            self.coef[slots[i]] = target

    cdef int descend(self, double tolerance) except -1 nogil:
        """Minimise the anchored model into `coef`, and return whether that succeeded."""
        cdef Py_ssize_t size = (<Quadratic>self.model).size, budget = MAX_ROUNDS
        if self.uses_gram:
            budget = 100 + 2 * size
        elif size <= (MAX_GRAM if self.residual.twins else MAX_GRAM // 2):
            # As many steps as would pay for a factor.
            budget = 30 + <Py_ssize_t>(size * size / (300 * (self.entries_per_column + 10)))
        cdef bint finished = (<Quadratic>self.model).minimise(tolerance, budget)
        self.gain = max((<Quadratic>self.model).gain, 0.0)
        self.remaining = (<Quadratic>self.model).remaining
        if finished or self.uses_gram:
            (<Quadratic>self.model).report(self.coef, self.gradient)
        elif budget < MAX_ROUNDS:
            self.insists_on_gram = True
            self.refresh()
        return finished


cdef Py_ssize_t admit(WorkingSet self, double closeness, bint only_count) except -1 nogil:
    """Admit the coordinates that are not zero, or whose pull is this close to their threshold."""
    cdef Py_ssize_t k, j, slot, count = 0
    cdef const Penalty* unit
    for k in range(self.likelihood.loss.n_outputs):
        for j in range(self.columns.count):
            slot, unit = k * self.columns.count + j, &self.units[j]
            if self.admitted[slot] | (not self.eager) & (self.coef[slot] == 0) & (
                not pull_from_zero(unit, self.gradient[slot]) >= closeness * self.lam * unit.l1
            ):
                continue
            # Adding one number to every class's intercept changes nothing, so the first is fixed.
            if slot == 0 and self.likelihood.loss.coupled and self.likelihood.design.intercept:
                continue
            count += 1
            if not only_count:
                self.admitted[slot] = True
                (<Quadratic>self.model).admit(
                    k * self.likelihood.design.n_columns + self.columns.ids[j], slot
                )
    return count
