cpdef read_only(array)
