import asyncio
import socket
import threading

from petcd.config import resolver


def test_look_ups_of_one_name_do_not_pile_up_nor_delay_another(monkeypatch):
    released, asked = threading.Event(), []

    def getaddrinfo(host, *_, **__):
        asked.append(host)
        if host == "slow.test":
            released.wait()
        return [(socket.AF_INET, 0, 0, "", ("127.0.0.7", 0))]

    async def ask():
        slow = [asyncio.ensure_future(resolver.addresses("slow.test")) for _ in range(100)]
        await asyncio.sleep(0)
        quick = await resolver.addresses("quick.test")
        assert not any(each.done() for each in slow)
        released.set()
        return [quick, *await asyncio.gather(*slow)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr(resolver, "_AGAIN_AFTER_S", 0)
    assert asyncio.run(ask()) == [["127.0.0.7"]] * 101
    assert asked.count("slow.test") == resolver._THREADS_PER_NAME
