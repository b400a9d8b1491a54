"""A real kube-apiserver on loopback, without the rest of Kubernetes."""

import http.client
import json
import secrets
import ssl
import subprocess
from contextlib import closing, contextmanager

from tests.harness.binaries import clean_environment
from tests.harness.ports import HOST, Port
from tests.harness.waiting import eventually

START_TIMEOUT_S = 120
REQUEST_TIMEOUT_S = 60


class ApiError(Exception):
    def __init__(self, status, body):
        super().__init__(f"{status}: {body}")
        self.status = status


class ApiServer:
    """A client that never retries, so that a test sees every failure."""

    def __init__(self, port, token, certificate):
        self.port = port
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._tls = ssl.create_default_context(cafile=certificate)

    @contextmanager
    def open(self, method, path, body=None, timeout_s=REQUEST_TIMEOUT_S):
        connection = http.client.HTTPSConnection(
            HOST, self.port, timeout=timeout_s, context=self._tls
        )
        with closing(connection):
            connection.request(method, path, body and json.dumps(body), self.headers)
            response = connection.getresponse()
            if response.status >= 300:
                raise ApiError(response.status, response.read().decode())
            yield response

    def text(self, path):
        with self.open("GET", path) as response:
            return response.read().decode()

    def get(self, path):
        return json.loads(self.text(path))

    def create(self, path, name):
        with self.open("POST", path, {"metadata": {"name": name}}) as response:
            return json.load(response)


@contextmanager
def running_apiserver(binary, directory, members, tls=None, compaction_interval="5s", prefix=None):
    port, token = Port(), secrets.token_hex()
    key, certificate, tokens = directory / "key.pem", directory / "cert.pem", directory / "tokens"
    tokens.write_text(f"{token},admin,admin,system:masters\n")
    self_signed = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", "/CN=api"]
    self_signed += ["-addext", f"subjectAltName=IP:{HOST}", "-keyout", key, "-out", certificate]
    subprocess.run(self_signed, check=True, capture_output=True)
    flags = {
        "etcd-servers": ",".join(member.client_url for member in members),
        "bind-address": HOST,
        "advertise-address": HOST,
        "endpoint-reconciler-type": "none",
        "secure-port": port.number,
        "tls-cert-file": certificate,
        "tls-private-key-file": key,
        "token-auth-file": tokens,
        "service-cluster-ip-range": "10.96.0.0/16",
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
    }
    if compaction_interval:
        flags["etcd-compaction-interval"] = compaction_interval
    if prefix:
        flags["etcd-prefix"] = prefix
    if tls:
        flags |= {"etcd-cafile": tls.ca, "etcd-certfile": tls.cert, "etcd-keyfile": tls.key}
    log_path = directory / "kube-apiserver.log"
    command = [binary, *(f"--{name}={value}" for name, value in flags.items())]
    with (
        log_path.open("wb") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=clean_environment()) as process,
    ):
        api = ApiServer(port.number, token, certificate)

        def ready():
            assert process.poll() is None, log_path.read_text()[-4000:]
            return api.text("/readyz") and api.get("/api/v1/namespaces/default")

        try:
            eventually(ready, despite=(OSError, ApiError), timeout_s=START_TIMEOUT_S)
            yield api
        finally:
            process.kill()
            port.release()
