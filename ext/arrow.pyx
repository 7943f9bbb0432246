"""Read columns through Arrow's C interface, which frame libraries speak without a copy.

A column comes back as an array of numbers or truth values, as such an array and a mask of its
nulls, as codes and their sorted levels, or as None if its type is not a plain one.
"""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memchr, memcpy, memset, strlen

from oddsmith._kernels.labels import sort_levels

cnp.import_array()

include "string_table.pxi"

cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags, n_children
    ArrowSchema** children
    void* dictionary
    void (*release)(ArrowSchema*) noexcept
    void* private_data

cdef struct ArrowArray:
    int64_t length, null_count, offset, n_buffers, n_children
    const uint8_t** buffers
    ArrowArray** children
    void* dictionary
    void (*release)(ArrowArray*) noexcept
    void* private_data

cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept

# A string of up to 12 bytes lies in place of the last three fields.
cdef struct View:
    int32_t size, prefix, buffer, start

ctypedef fused position:
    int32_t
    int64_t

cdef dict NUMBER_TYPES = {
    b"b": cnp.NPY_BOOL, b"e": cnp.NPY_FLOAT16, b"f": cnp.NPY_FLOAT32, b"g": cnp.NPY_FLOAT64,
    b"c": cnp.NPY_INT8, b"s": cnp.NPY_INT16, b"i": cnp.NPY_INT32, b"l": cnp.NPY_INT64,
    b"C": cnp.NPY_UINT8, b"S": cnp.NPY_UINT16, b"I": cnp.NPY_UINT32, b"L": cnp.NPY_UINT64,
}


@cython.final
cdef class Schema:
    """The owner of an Arrow schema."""

    cdef ArrowSchema schema

    def __dealloc__(self):
        if self.schema.release:
            self.schema.release(&self.schema)


@cython.final
cdef class Chunk:
    """The owner of an Arrow array."""

    cdef ArrowArray array

    def __dealloc__(self):
        if self.array.release:
            self.array.release(&self.array)


cdef Chunk moved(ArrowArray* array):
    cdef Chunk chunk = Chunk.__new__(Chunk)
    chunk.array, array.release = array[0], NULL
    return chunk


cdef list chunks_of(source, Schema owner):
    """Return the chunks that have rows, and put their type in `owner`."""
    capsule = source.__arrow_c_stream__()
    cdef ArrowArrayStream* stream = <ArrowArrayStream*>PyCapsule_GetPointer(
        capsule, "arrow_array_stream")
    if stream.get_schema(stream, &owner.schema):
        raise ValueError("the data's Arrow type cannot be read")
    cdef Chunk chunk
    cdef list chunks = []
    while True:
        chunk = Chunk.__new__(Chunk)
        if stream.get_next(stream, &chunk.array):
            raise ValueError("the Arrow data cannot be read")
        if not chunk.array.release:
            return chunks
        if chunk.array.length > 0:
            chunks.append(chunk)


cdef inline bint bit_at(const uint8_t* bits, Py_ssize_t place) noexcept nogil:
    return bits[place >> 3] >> (place & 7) & 1


cdef inline bint may_have_nulls(const ArrowArray* array) noexcept nogil:
    return array.null_count and array.buffers[0]


cdef inline bint is_null(const ArrowArray* array, Py_ssize_t row) noexcept nogil:
    return may_have_nulls(array) and not bit_at(array.buffers[0], array.offset + row)


cdef int refuse_buffer() except -1 with gil:
    raise ValueError("the Arrow array is damaged: some text lies outside its buffer")


cdef inline Py_ssize_t encode_known(
    Table table, const uint8_t* data, const position* ends, Py_ssize_t row, Py_ssize_t stop,
    int32_t* codes, size_t widest,
) noexcept nogil:
    """Go on from `row` while the strings are short and known, and return where that ended."""
    cdef Py_ssize_t size, room = ends[stop] - 16
    cdef int32_t code
    while row < stop and room >= 0:
        size = <Py_ssize_t>ends[row + 1] - ends[row]
        if <size_t>size > widest or <size_t>ends[row] > <size_t>room:
            break
        code = known_code(table, data + ends[row], size, widest)
        if code < 0:
            break
        codes[row] = code
        row += 1
    return row


cdef int encode_packed(
    ArrowArray array, const position* ends, Table* table, int32_t* codes
) except -1 nogil:
    cdef const uint8_t* data = array.buffers[2]
    cdef Py_ssize_t row = 0, last = ends[array.length]
    while True:
        if not may_have_nulls(&array):
            # Each call is compiled for its own width.
            row = encode_known(table[0], data, ends, row, array.length, codes, 8)
            row = encode_known(table[0], data, ends, row, array.length, codes, 16)
        if row == array.length:
            return 0
        if is_null(&array, row):
            codes[row] = -1
        elif 0 <= ends[row] <= ends[row + 1] <= last:
            codes[row] = code_of(table, data + ends[row], ends[row + 1] - ends[row], data + last)
        else:
            refuse_buffer()
        row += 1


cdef int encode_views(ArrowArray array, Table* table, int32_t* codes) except -1 nogil:
    cdef const View* view = <const View*>array.buffers[1] + array.offset
    cdef const int64_t* sizes = <const int64_t*>array.buffers[array.n_buffers - 1]
    cdef const uint8_t* end = <const uint8_t*>(view + array.length)
    cdef const uint8_t* text
    cdef Py_ssize_t row
    for row in range(array.length):
        if is_null(&array, row):
            codes[row] = -1
        elif 0 <= view.size <= 12:
            text = <const uint8_t*>view + 4
            codes[row] = code_of(table, text, view.size, end)
        elif (view.size > 0 and 0 <= view.buffer < array.n_buffers - 3
              and 0 <= view.start <= sizes[view.buffer] - view.size):
            text = array.buffers[2 + view.buffer] + view.start
            codes[row] = code_of(table, text, view.size, text - view.start + sizes[view.buffer])
        else:
            refuse_buffer()
        view += 1
    return 0


cdef tuple read_text(bytes kind, list chunks, cnp.npy_intp n_rows):
    cdef cnp.ndarray codes = cnp.PyArray_EMPTY(1, &n_rows, cnp.NPY_INT32, 0)
    cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(codes)
    cdef Strings strings = Strings()
    cdef bint has_views = len(kind) == 2, is_large = kind in (b"U", b"Z")
    cdef ArrowArray array
    for chunk in chunks:
        array = (<Chunk>chunk).array
        with nogil:
            if has_views:
                encode_views(array, &strings.table, out)
            elif is_large:
                encode_packed(array, <int64_t*>array.buffers[1] + array.offset, &strings.table, out)
            else:
                encode_packed(array, <int32_t*>array.buffers[1] + array.offset, &strings.table, out)
        out += array.length
    values = strings.distinct()
    if kind in (b"u", b"U", b"vu"):
        values = [(<bytes>value).decode() for value in values]
    return codes, sort_levels(codes, values)


cdef object read_numbers(int dtype, list chunks, cnp.npy_intp n_rows):
    """One chunk without nulls is read where it lies. In a copy, a null's value is 0."""
    cdef Py_ssize_t row, start = 0, size = cnp.PyArray_DescrFromType(dtype).itemsize
    cdef ArrowArray array
    cdef cnp.ndarray values, marks = None
    for chunk in chunks:
        if marks is None and may_have_nulls(&(<Chunk>chunk).array):
            marks = cnp.PyArray_ZEROS(1, &n_rows, cnp.NPY_BOOL, 0)
    if len(chunks) == 1 and marks is None and dtype != cnp.NPY_BOOL:
        array = (<Chunk>chunks[0]).array
        values = cnp.PyArray_New(
            cnp.ndarray, 1, &n_rows, dtype, NULL, <char*>array.buffers[1] + array.offset * size,
            0, 0, None,
        )
        cnp.set_array_base(values, chunks[0])
        return values

    values = cnp.PyArray_EMPTY(1, &n_rows, dtype, 0)
    cdef char* out = cnp.PyArray_BYTES(values)
    cdef char* is_missing = NULL if marks is None else cnp.PyArray_BYTES(marks)
    for chunk in chunks:
        array = (<Chunk>chunk).array
        with nogil:
            if dtype == cnp.NPY_BOOL:
                for row in range(array.length):
                    out[start + row] = bit_at(array.buffers[1], array.offset + row)
            else:
                memcpy(out + start * size, array.buffers[1] + array.offset * size,
                       array.length * size)
            for row in range(array.length if may_have_nulls(&array) else 0):
                if is_null(&array, row):
                    is_missing[start + row] = True
                    memset(out + (start + row) * size, 0, size)
        start += array.length
    return values if marks is None else (values, marks)


cdef bint is_extension(const char* metadata) except -1:
    """Look through a count of pairs, and then each key and value after its size."""
    cdef int32_t i, size, n_pairs = 0
    if metadata:
        memcpy(&n_pairs, metadata, 4)
    cdef Py_ssize_t at = 4
    for i in range(2 * n_pairs):
        memcpy(&size, metadata + at, 4)
        if i % 2 == 0 and metadata[at + 4:at + 4 + size] == b"ARROW:extension:name":
            return True
        at += 4 + size
    return False


cdef object read(const ArrowSchema* schema, list chunks):
    if schema.dictionary or is_extension(schema.metadata):
        return None
    cdef bytes kind = schema.format
    cdef cnp.npy_intp n_rows = 0
    for chunk in chunks:
        n_rows += (<Chunk>chunk).array.length
    dtype = NUMBER_TYPES.get(kind)
    if dtype is not None:
        return read_numbers(dtype, chunks, n_rows)
    if kind in (b"u", b"U", b"vu", b"z", b"Z", b"vz"):
        return read_text(kind, chunks, n_rows)
    return None


def read_vector(source):
    """Read a column that has `__arrow_c_stream__` or `__arrow_c_array__`."""
    cdef Schema owner = Schema.__new__(Schema)
    if hasattr(source, "__arrow_c_stream__"):
        chunks = chunks_of(source, owner)
        return read(&owner.schema, chunks)
    schema, array = source.__arrow_c_array__()
    cdef Chunk chunk = moved(<ArrowArray*>PyCapsule_GetPointer(array, "arrow_array"))
    chunks = [chunk] if chunk.array.length > 0 else []
    return read(<ArrowSchema*>PyCapsule_GetPointer(schema, "arrow_schema"), chunks)


def read_frame(source, list places=None):
    """Read the columns at `places`, or all, of a frame that has `__arrow_c_stream__`."""
    cdef Schema owner = Schema.__new__(Schema)
    cdef list batches = chunks_of(source, owner)
    if owner.schema.format != b"+s":
        raise TypeError("the Arrow data is not a frame")
    cdef Py_ssize_t j, n_columns = owner.schema.n_children
    cdef list columns = [[] for _ in range(n_columns)]
    cdef ArrowArray* batch
    cdef Chunk chunk
    for each in batches:
        batch = &(<Chunk>each).array
        if batch.n_children != n_columns or may_have_nulls(batch):
            raise ValueError("the Arrow data is not a frame: it lacks some rows or columns")
        for j in range(n_columns):
            # A column that owns itself does not keep the others in memory.
            chunk = moved(batch.children[j])
            if chunk.array.length < batch.offset + batch.length:
                raise ValueError("the Arrow data is damaged: a column is too short")
            chunk.array.offset += batch.offset
            chunk.array.length = batch.length
            (<list>columns[j]).append(chunk)
        batch.release(batch)
    cdef list found = []
    for j in range(n_columns) if places is None else places:
        if not 0 <= j < n_columns:
            raise IndexError(f"the frame has no column {j}")
        found.append(read(owner.schema.children[j], columns[j]))
    return found


def joined_field_names(source):
    """Join the names in a schema that has `__arrow_c_schema__`, with a zero byte after each."""
    capsule = source.__arrow_c_schema__()
    cdef ArrowSchema* schema = <ArrowSchema*>PyCapsule_GetPointer(capsule, "arrow_schema")
    cdef ArrowSchema* field
    return b"".join([
        field.name[:strlen(field.name) + 1] if field.name else b"\0"
        for field in schema.children[:schema.n_children]
    ])


def joined_text(source):
    """Join a column's strings, with a zero byte after each.

    Return None unless it holds pandas' kind of text, with no nulls or zero bytes.
    """
    cdef Schema owner = Schema.__new__(Schema)
    cdef list pieces = chunks_of(source, owner)
    if owner.schema.format != b"U":
        return None
    pieces = [joined_chunk((<Chunk>chunk).array) for chunk in pieces]
    return None if None in pieces else b"".join(pieces)


cdef bytes joined_chunk(ArrowArray array):
    cdef const int64_t* ends = <int64_t*>array.buffers[1] + array.offset
    cdef const uint8_t* data = array.buffers[2]
    cdef Py_ssize_t i, row, size = ends[array.length] - ends[0]
    if may_have_nulls(&array) or size <= 0 or memchr(data + ends[0], 0, size):
        return None
    cdef bytes joined = PyBytes_FromStringAndSize(NULL, size + array.length)
    cdef char* out = PyBytes_AS_STRING(joined)
    for row in range(array.length):
        if not 0 <= ends[row] <= ends[row + 1] <= ends[array.length]:
            refuse_buffer()
        for i in range(ends[row], ends[row + 1]):
            out[0] = data[i]
            out += 1
        out[0] = 0
        out += 1
    return joined
