import asyncio

from petcd.member.runtime import LoopRuntime
from petcd.system.coroutines import Future, Task


def test_a_task_that_is_woken_after_the_loop_has_closed_stays_asleep():
    awaited, steps = Future(), []

    async def work():
        steps.append("began")
        await awaited
        steps.append("woke")

    async def live():
        runtime = LoopRuntime()
        Task(runtime, work())
        await asyncio.sleep(0)
        await runtime.close()

    asyncio.run(live())
    awaited.reply(None)
    assert steps == ["began"]
