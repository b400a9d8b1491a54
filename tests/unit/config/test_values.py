import pytest

from petcd.config import durations
from petcd.config.kinds import INT
from petcd.config.urls import Url, parse_cluster, parse_urls


@pytest.mark.parametrize(
    ("text", "total_ns", "printed"),
    [
        ("0", 0, "0s"),
        ("999ns", 999, "999ns"),
        ("1us", 1000, "1\N{MICRO SIGN}s"),
        ("1.5ms", 1_500_000, "1.5ms"),
        ("100ms", 10**8, "100ms"),
        (".5s", 5 * 10**8, "500ms"),
        ("10s", 10**10, "10s"),
        ("60s", 60 * 10**9, "1m0s"),
        ("1.5h", 5400 * 10**9, "1h30m0s"),
        ("1h0m1.25s", 3_601_250_000_000, "1h0m1.25s"),
        ("8760h", 8760 * 3600 * 10**9, "8760h0m0s"),
    ],
)
def test_durations_read_and_print_as_in_go(text, total_ns, printed):
    assert durations.parse_ns(text) == total_ns
    assert durations.format_s(total_ns / 10**9) == printed


@pytest.mark.parametrize("text", ["", "5", "1d", "s", "5 s", "-1s", "1h30", "1S", "9999999h"])
def test_bad_durations_are_refused(text):
    with pytest.raises(ValueError, match="expected a duration"):
        durations.parse_ns(text)


@pytest.mark.parametrize(
    ("text", "number"), [("10", 10), ("-1", -1), ("0x10", 16), ("010", 8), ("1_000", 1000)]
)
def test_integers_read_as_in_go(text, number):
    assert INT.parse(text) == number


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("http://e-0.e-peers.default.svc:2380", Url("http", "e-0.e-peers.default.svc", 2380)),
        ("https://[::1]:1", Url("https", "::1", 1)),
        ("unix:///run/etcd.sock", Url("unix", "/run/etcd.sock", 0)),
    ],
)
def test_a_url_prints_as_it_was_written(text, url):
    assert Url.parse(text) == url
    assert str(url) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("127.0.0.1:2379", "URL scheme must be http, https, unix, or unixs"),
        ("ftp://a:1", "URL scheme must be http, https, unix, or unixs"),
        ("http://a", 'URL address does not have the form "host:port"'),
        ("http://::1:2379", 'URL address does not have the form "host:port"'),
        ("http://[a]:1", 'URL address does not have the form "host:port"'),
        ("http://a:1/", "URL must not contain a path"),
        ("http://a:65536", "URL port must be at most 65535"),
    ],
)
def test_bad_urls_are_refused_in_etcds_words(text, message):
    with pytest.raises(ValueError, match=f"^{message}: ") as caught:
        Url.parse(text)
    assert str(caught.value).endswith(text)


def test_urls_are_sorted_and_grouped_by_name():
    a, b = Url("http", "a", 1), Url("http", "b", 1)
    assert parse_urls("http://b:1, http://a:1,http://b:1,") == (a, b)
    assert parse_cluster("x=http://b:1, y=http://b:1,x=http://a:1") == {"x": (a, b), "y": (b,)}
