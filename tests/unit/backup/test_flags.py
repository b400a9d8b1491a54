"""Bad input to `petcd backup` gets a quick error, and leaves nothing behind."""

import pytest

from petcd.cli.main import main

PUBLIC = "age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("list", "needs --from"),
        ("list --from=nothing", "nothing: the folder does not exist"),
        ("list backup", "takes no argument"),
        ("list --from=ftp://host/folder", "not ftp://"),
        ("run --to=new --endpoints= --recipient=", "--recipient is empty"),
        ("run --to=new --endpoints= --recipient=age1typo", "not an age public key"),
        ("run --to=new --endpoints= --retention=0", "--retention is empty or 0"),
        ("run --to=new --endpoints= --include-ca-cert=c --include-ca-key=k", "needs --recipient"),
        (f"run --to=new --endpoints= --recipient={PUBLIC} --include-ca-key=k", "go together"),
        ("restore --from=nothing", "holds no continuous backup"),
        ("restore --from=backup --time=", "--time is empty"),
        ("restore --from=backup --time=2027-01-05T10:00:00", "with a zone"),
        ("restore --from=backup --time=2001-01-05T10:00:00Z", "It has line 1 from revision 1"),
        ("restore --from=backup --time=2101-01-05T10:00:00+02:00", "does not hold 2101-01-05T08"),
        ("restore --from=backup --revision=2 --time=2027-01-05T10:00:00Z", "exclude each other"),
        ("restore --from=backup --revision=99", "does not hold revision 99"),
        ("restore --from=backup --revision=2", "lines 1 and 2 are different histories"),
        ("restore --from=backup --line=3", "has no such line"),
        ("restore --from=backup --pin=latest", "expected LINE/RECORD"),
        ("restore --from=backup --pin=2/9999", "is missing"),
        ("restore --from=backup --to-ca-dir=ca", "line 2 has no CA"),
        ("restore --from=backup --data-dir=backup", "not empty"),
        ("restore --from=backup --to-snapshot=backup", "exists already"),
        ("restore --from=backup --to-snapshot=db --name=a", "--name has no effect"),
    ],
)
def test_refusal(arguments, cause, place, capfd, monkeypatch):
    monkeypatch.setattr("petcd.cli.backup.main.interrupt_on_sigterm", lambda: None)
    monkeypatch.chdir(place.parent)
    assert main(["backup", *arguments.split()]) in (1, 2)
    assert cause in capfd.readouterr().err
    assert list(place.parent.iterdir()) == [place]
