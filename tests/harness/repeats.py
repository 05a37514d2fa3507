"""The one way in which a test may take a measurement again."""

import warnings
from collections.abc import Callable

# Why the running test has repeated itself. conftest.py moves these into the test's report.
reasons: list[str] = []


def measured[T](measure: Callable[[], T], check: Callable[[T], None]) -> T:
    """Returns a measurement that passes `check`. If the first does not, it takes one more.

    A live measurement is of the machine too: a pause can rightly become the first finding, or make
    a worker late. Each repeat is counted, and `./dev test` fails if a run needs more than a few,
    so a result that is often wrong cannot pass.

    Only what a pause can change belongs in `check`. A failure in `measure` is never repeated.
    """
    result = measure()
    try:
        check(result)
    except AssertionError as error:
        reasons.append(str(error))
        warnings.warn(f"the measurement was repeated: {error}", stacklevel=2)
        result = measure()
        check(result)
    return result


def assert_measured(condition: Callable[[], object], what: str) -> None:
    """Like `measured`, for a function that measures and returns whether the result is right."""

    def check(holds: object) -> None:
        assert holds, f"expected that {what}"

    measured(condition, check)
