import pytest

from petcd.api import errors
from petcd.api.errors import Code

# The client has subclasses of its own, which are there or not as other tests have imported it.
NAMED = [
    kind
    for kind in errors.EtcdError.__subclasses__()
    if kind.__module__ == errors.__name__ and kind is not errors.Status
]


def test_every_named_error_is_recognised_from_its_status():
    assert [type(errors.from_status(kind.code, kind.message)) for kind in NAMED] == NAMED


def test_an_error_prints_as_its_message():
    assert str(errors.EmptyKey()) == "etcdserver: key is not provided"
    assert str(errors.Status(Code.INTERNAL, "why")) == "why"


def test_the_text_picks_the_class_and_the_received_code_is_kept():
    error = errors.from_status(14, "etcdserver: rpc not supported for learner")
    assert isinstance(error, errors.NotSupportedForLearner)
    assert error.code is Code.UNAVAILABLE
    assert errors.NotSupportedForLearner().code is Code.FAILED_PRECONDITION


@pytest.mark.parametrize(("sent", "read"), [(12, Code.UNIMPLEMENTED), (99, Code.UNKNOWN)])
def test_any_other_text_is_a_plain_status(sent, read):
    error = errors.from_status(sent, "something else")
    assert (type(error), error.code, error.message) == (errors.Status, read, "something else")
