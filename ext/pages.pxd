cdef extern from * nogil:
    """
    #include <stdint.h>
    #include <sys/mman.h>
    static inline void *in_huge_pages(void *memory, size_t n_bytes) {
    #ifdef MADV_HUGEPAGE
        size_t lead = (uintptr_t)memory % 4096;
        if (n_bytes >= 1 << 22) madvise((char *)memory - lead, n_bytes + lead, MADV_HUGEPAGE);
    #endif
        return memory;
    }
    """
    # Ask for huge pages, as NumPy does for its arrays: small ones cost a fault every 4 kB.
    void* in_huge_pages(void* memory, size_t n_bytes)
