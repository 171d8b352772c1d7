"""The one way that hot loops are compiled."""

from numba import njit

#: Cached on disk and free of the GIL. Sums may be reordered so that they vectorise, but
#: infinities keep their meaning.
kernel = njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz", "arcp"}
)
