"""The only code that imports torch: loading, the forward pass, and what is measured with it."""

import os

# Without huge pages, a fifth of a sweep goes on page faults for short-lived tensors. torch reads this once.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
