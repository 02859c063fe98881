"""Thread limits for native numerical libraries."""

import os

_THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def limit_native_threads() -> None:
    """Limit OpenMP, BLAS and OpenCV to one thread in this process and its children.

    Work is parallelized across processes, so native thread pools would only contend for the same cores.
    Call this before NumPy or OpenCV is imported.
    """
    for variable_name in _THREAD_COUNT_VARIABLES:
        os.environ[variable_name] = "1"
