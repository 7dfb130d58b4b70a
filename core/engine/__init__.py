"""The only code that imports torch: loading, the forward pass, and what is measured with it."""

import os

# torch reads these once, so they are set before it is imported.
# Without huge pages, a fifth of a sweep goes on page faults for short-lived tensors.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
# oneDNN keeps half a megabyte for each matrix shape that it has seen. Sweeps use thousands of shapes, and
# the default of 1,024 entries fragments the heap into gigabytes.
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
