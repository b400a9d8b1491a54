import marshal
import threading
from types import SimpleNamespace

from petcd.services.http import profiles


def test_a_profile_leaves_out_other_threads():
    def here():
        pass

    def elsewhere():
        pass

    answers = []
    profiling = profiles._Profiling(SimpleNamespace(respond=answers.append), binary=True)
    thread = threading.Thread(target=elsewhere)
    assert profiling.start()
    thread.start()
    here()
    thread.join()
    profiling.report()
    names = {name for _, _, name in marshal.loads(answers[0].body)}
    assert names & {"here", "elsewhere"} == {"here"}
