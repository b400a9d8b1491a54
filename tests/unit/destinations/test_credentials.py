"""Which credential a bucket is reached with. Every address here is of the test's own emulators."""

import base64
import json
import os
import sys
from subprocess import check_output

import jwt
import pytest

from petcd.destinations import DestinationError, open_destination
from tests.harness.object_emulator import ObjectEmulator, google_key, refusal
from tests.harness.pki import Authority
from tests.unit.destinations.contract import run

AZURE_KEY = base64.b64encode(b"the account's key").decode()
LATER = "2099-01-01T00:00:00Z"


def sent(emulator, url, environ=os.environ):
    """The request with which a file is written."""
    run(open_destination(f"{url}&endpoint={emulator.url}", environ, timeout_s=10).write("f", b"x"))
    return emulator.requests[-1]


@pytest.fixture
def injected(monkeypatch, metadata, tmp_path):
    """What the clouds' webhooks and tools leave in a process's reach."""
    (token := tmp_path / "token").write_text("pod-token")
    (gcloud := tmp_path / ".config/gcloud").mkdir(parents=True)
    (gcloud / "application_default_credentials.json").write_text("not to be read")
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(
        "[default]\naws_access_key_id=HOME\naws_secret_access_key=HOME"
    )
    variables = {
        "HOME": tmp_path,
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{metadata.url}/pod",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": token,
        "AZURE_CLIENT_ID": "client",
        "AZURE_TENANT_ID": "tenant",
        "AZURE_FEDERATED_TOKEN_FILE": token,
        "AZURE_AUTHORITY_HOST": f"{metadata.url}/",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    return token


@pytest.mark.parametrize("url", ["s3://b", "gs://b", "az://b?account=acc"])
def test_without_a_credential_nothing_is_opened(injected, url):
    with pytest.raises(DestinationError, match=r"^no credentials for .*workload-identity=true"):
        open_destination(url)


@pytest.mark.parametrize("url", ["s3://b?region=r", "az://b?account=acc"])
def test_workload_identity_is_never_the_machines(url):
    with pytest.raises(DestinationError, match=r"^workload identity for .* needs A"):
        open_destination(f"{url}&workload-identity=true")


def test_given_credential_is_the_only_one_used(emulator, metadata, injected, monkeypatch, tmp_path):
    ambient = {"AWS_SESSION_TOKEN": "other", "AWS_ENDPOINT_URL_S3": metadata.url}
    ambient |= {"AZURE_STORAGE_TOKEN": "other", "GOOGLE_BEARER_TOKEN": "other"}
    for name, value in ambient.items():
        monkeypatch.setenv(name, value)
    before, (key, public_key) = dict(os.environ), google_key()
    files = {"AWS_ACCESS_KEY_ID": "ID", "AWS_SECRET_ACCESS_KEY": "s", "credentials.json": key}
    for name, content in (files | {"AZURE_STORAGE_SAS_TOKEN": "?sv=1&sig=a%2Bb"}).items():
        (tmp_path / name).write_text(content)
    given = f"b?credentials-dir={tmp_path}"

    amazon = sent(emulator, f"s3://{given}").headers
    assert "Credential=ID/" in amazon["Authorization"]
    assert "x-amz-security-token" not in amazon
    token = sent(emulator, f"gs://{given}").headers["Authorization"].removeprefix("Bearer ")
    assert jwt.decode(token, public_key, ["RS256"])["iss"] == "a@example.test"
    azure = sent(emulator, f"az://{given}&account=acc")
    assert (azure.query["sig"], azure.headers["Authorization"]) == ("a+b", None)
    assert (metadata.requests, dict(os.environ)) == ([], before)


def test_eks_pod_identity(emulator, metadata, injected):
    answer = {"AccessKeyId": "POD", "SecretAccessKey": "s", "Token": "t", "Expiration": LATER}
    metadata.intercept = lambda _: (200, json.dumps(answer))
    request = sent(emulator, "s3://b?workload-identity=true")
    assert "Credential=POD/" in request.headers["Authorization"]
    assert [it.headers["Authorization"] for it in metadata.requests] == ["pod-token"]


def test_irsa_and_its_token_stays_out_of_errors(emulator, injected, tmp_path):
    pki = Authority(tmp_path)
    fields = {"AccessKeyId": "ROLE", "SecretAccessKey": "s", "SessionToken": "t"}
    body = "".join(f"<{tag}>{it}</{tag}>" for tag, it in (fields | {"Expiration": LATER}).items())
    for tag in ("Credentials", "AssumeRoleWithWebIdentityResult", "Response"):
        body = f"<{tag}>{body}</{tag}>"
    with ObjectEmulator(pki.issue("sts")) as sts:
        environ = {"AWS_ROLE_ARN": "arn", "AWS_WEB_IDENTITY_TOKEN_FILE": str(injected)}
        environ["AWS_ENDPOINT_URL_STS"] = sts.url
        with pytest.raises(DestinationError, match="InvalidCertificate: UnknownIssuer") as raised:
            sent(emulator, "s3://b?workload-identity=true", environ)
        assert "pod-token" not in str(raised.value)
        sts.intercept = lambda _: (200, body)
        request = sent(emulator, f"s3://b?workload-identity=true&ca-file={pki.cert}", environ)
    assert "Credential=ROLE/" in request.headers["Authorization"]


@pytest.mark.parametrize(
    ("url", "asked"),
    [
        ("gs://b?", "/computeMetadata/v1/instance/service-accounts/default/token"),
        ("az://b?account=acc&", "/tenant/oauth2/v2.0/token"),
    ],
)
def test_gke_and_aks(emulator, metadata, injected, url, asked):
    metadata.intercept = lambda _: (200, '{"access_token": "mine", "expires_in": 3600}')
    assert sent(emulator, f"{url}workload-identity=true").headers["Authorization"] == "Bearer mine"
    assert [request.path for request in metadata.requests] == [asked]


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_files_are_read_however_they_were_saved(emulator, tmp_path, encoding):
    (tmp_path / "AWS_ACCESS_KEY_ID").write_bytes(" ID \r\n\r\n".encode(encoding))
    (tmp_path / "AWS_SECRET_ACCESS_KEY").write_bytes("a/b+c=\n".encode(encoding))
    request = sent(emulator, f"s3://b?credentials-dir={tmp_path}")
    assert "Credential=ID/" in request.headers["Authorization"]

    text = "# mine\r\n[p]\r\naws_access_key_id = P\r\naws_secret_access_key = %s\r\n"
    (path := tmp_path / "shared").write_bytes(text.encode(encoding))
    environ = {"AWS_SHARED_CREDENTIALS_FILE": str(path), "AWS_PROFILE": "p"}
    assert "Credential=P/" in sent(emulator, "s3://b?region=r", environ).headers["Authorization"]


def test_connection_string_gives_the_account_and_its_address(emulator):
    text = f"AccountName=acc;AccountKey={AZURE_KEY};BlobEndpoint={emulator.url}/acc;"
    emulator.intercept = lambda _: refusal(403, "AuthenticationFailed", f"not {AZURE_KEY}")
    with pytest.raises(DestinationError, match=r"AuthenticationFailed: not \*\*\*$"):
        run(open_destination("az://c", {"AZURE_STORAGE_CONNECTION_STRING": text}).write("f", b""))
    (request,) = emulator.requests
    assert (request.path, request.headers["Authorization"][:14]) == ("/acc/c/f", "SharedKey acc:")


@pytest.mark.parametrize(
    ("url", "environ", "cause"),
    [
        ("s3://id:SECRET@b/f", {}, "must not hold credentials"),
        ("s3://id:SEC/RET@b/f", {}, "must not hold credentials"),
        ("az://c?sv=1&sig=SECRET", {}, "unknown setting sv"),
        ("https://b.example.test/f?sig=SECRET", {}, "and not https://"),
        ("s3://b?endpoint=https://id:SECRET@h.test", {}, "endpoint must be"),
        ("s3://b?endpoint=h.test:9000", {}, "endpoint must be"),
        ("s3:/b/f", {}, "needs two slashes"),
        ("", {}, "is empty"),
        ("s3://b?workload-identity=yes", {}, "is true or false"),
        ("s3://b", {"AWS_ACCESS_KEY_ID": "SECRET"}, "set AWS_SECRET_ACCESS_KEY,"),
        ("s3://b", {"AWS_ACCESS_KEY_ID": "SECRET\ntwo"}, "is not one line of text"),
        ("gs://b", {"GOOGLE_APPLICATION_CREDENTIALS": '{"SECRET"}'}, "No such file"),
        ("az://c", {"AZURE_STORAGE_KEY": "SECRET"}, "needs its storage account"),
        ("az://c?account=acc", {"AZURE_STORAGE_KEY": "SECRET!"}, "cannot use az://c: "),
    ],
)
def test_mistake_is_named_and_no_secret_shown(url, environ, cause):
    with pytest.raises(DestinationError, match=cause) as raised:
        open_destination(url, environ)
    assert "SECRET" not in str(raised.value).replace("AWS_SECRET", "")


@pytest.mark.soak
def test_folder_does_not_load_obstore():
    code = "import sys, petcd.destinations as d; d.open_destination('x'); print(*sys.modules)"
    assert "obstore" not in check_output([sys.executable, "-c", code], text=True).split()
