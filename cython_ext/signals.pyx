# cython: language_level=3
"""A signal handler that ends the process at once.

Python's own handlers wait for the running C call to return, which can take longer than a batch
system allows. Every file is replaced atomically, so there is nothing to finish first.
"""
from libc.signal cimport SIG_ERR, signal
from libc.string cimport memcpy
from posix.unistd cimport _exit, write

cdef char[512] last_words
cdef size_t n_bytes = 0
cdef int exit_status = 0


cdef void leave(int number) noexcept nogil:
    write(2, last_words, n_bytes)
    _exit(exit_status)


def exit_on(numbers, int status, bytes message not None):
    global n_bytes, exit_status
    n_bytes, exit_status = min(len(message), sizeof(last_words)), status
    memcpy(last_words, <const char*>message, n_bytes)
    for number in numbers:
        if signal(number, leave) == SIG_ERR:
            raise ValueError(f"Signal {number} cannot be handled.")
