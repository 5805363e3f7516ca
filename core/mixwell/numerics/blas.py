"""Holds BLAS to one thread. Matrices here are small, and BLAS rounds differently with more threads."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any, cast

from threadpoolctl import ThreadpoolController


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    return cast(AbstractContextManager[object], _thread_pools().limit(limits=1, user_api="blas"))
