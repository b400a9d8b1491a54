"""What every HTTP request on a client port passes first: `host-whitelist`, `cors` and tenancy."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus

from petcd.config.settings import Config
from petcd.net.call import HttpRequest, HttpResponse, RequestFilter
from petcd.node.replica import Replica
from petcd.services.http.cors import OriginPolicy, host_name
from petcd.services.http.json_gateway.paths import PREFIXES
from petcd.state.auth import checks

# The text is etcd's, since users search for it.
_COMMON_NAME_IGNORED = HttpResponse(
    HTTPStatus.BAD_REQUEST,
    b"CommonName of client sending a request against gateway will be ignored and not used as "
    b"expected\n",
)
_NOT_FOR_TENANTS = HttpResponse(
    HTTPStatus.FORBIDDEN, b"a tenant's certificate opens only /version and the health checks\n"
)
_SHUT_OUT = HttpResponse(HTTPStatus.FORBIDDEN, b"the tenant of this certificate is not served\n")
# The gateway refuses every certificate that names a user, with a message of its own. The v2 API
# checks its user's rights itself.
_FOR_TENANTS = ("/version", "/health", "/livez", "/readyz", "/v2/", *PREFIXES)


def keep_tenants_out(
    config: Config, replica: Replica, then: RequestFilter, request: HttpRequest
) -> HttpResponse | Mapping[str, str]:
    """Metrics name other tenants, and a profile slows them. As in etcd, no token is needed."""
    auth = replica.machine.auth
    if checks.is_shut_out(auth, request.common_name or ""):
        return _SHUT_OUT
    is_tenant = config.client_cert_auth and auth.enabled and request.common_name in auth.tenants
    if is_tenant and not request.path.startswith(_FOR_TENANTS):
        return _NOT_FOR_TENANTS
    return then(request)


def filter_request(
    config: Config, replica: Replica, origin_policy: OriginPolicy, request: HttpRequest
) -> HttpResponse | Mapping[str, str]:
    if (
        request.common_name
        and config.client_cert_auth
        and config.enable_grpc_gateway
        and request.path.startswith(PREFIXES)
        and replica.machine.auth.enabled
    ):
        return _COMMON_NAME_IGNORED
    return filter_by_site(config, origin_policy, request)


def filter_by_site(
    config: Config, origin_policy: OriginPolicy, request: HttpRequest
) -> HttpResponse | Mapping[str, str]:
    """The part that a v2 proxy has too."""
    host = host_name(request.headers.get("host", ""))
    # Under TLS the certificate already ties the name to the server, so DNS rebinding cannot work.
    if not request.is_tls and not _allows(config.host_whitelist, host):
        text = f"the host {host!r} is not in host-whitelist; add it there, or use TLS\n"
        return HttpResponse(HTTPStatus.MISDIRECTED_REQUEST, text.encode())
    if refusal := origin_policy.refusal(request):
        return refusal
    headers = origin_policy.cors_headers(request)
    return HttpResponse(HTTPStatus.OK, headers=headers) if request.method == "OPTIONS" else headers


def _allows(allowed: Sequence[str], name: str) -> bool:
    return not allowed or "*" in allowed or name in map(str.lower, allowed)
