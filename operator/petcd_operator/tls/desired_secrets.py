"""The Secrets that a cluster should have. Those that it has are changed only where that is due."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from petcd_operator import names
from petcd_operator.crd.model import Json
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.timestamps import timestamp
from petcd_operator.names import MAX_REPLICAS, Names
from petcd_operator.tls import control_plane, pki, user_secrets
from petcd_operator.tls.authority import Authority
from petcd_operator.tls.secret import CA, CERTIFICATE, Secret

_STORING = Wait(Reason.WaitingForSecret, "the CA is being stored")


@dataclass(frozen=True)
class SecretInputs:
    spec: Spec
    cluster: Names
    uid: str
    # This cluster's own Secrets, and the user's that its spec names.
    secrets: Mapping[str, Secret]
    now: datetime
    endpoints: str | None = None
    external_hosts: tuple[str, ...] = ()
    # Every member has the files that are in the Secrets now.
    delivered: bool = False
    # See `current_secrets.ca_generation`.
    ca_generation: int | None = None
    # The Secrets that have the name of one of this cluster's, and are someone else's.
    foreign: Mapping[str, Secret] = field(default_factory=dict)


@dataclass(frozen=True)
class DesiredSecrets:
    bodies: Mapping[str, Json] = field(default_factory=dict, repr=False)
    # If there is a problem, the Secrets that are not in `bodies` must be left as they are.
    problem: Wait | None = None


def desired_from(inputs: SecretInputs) -> DesiredSecrets:
    tls, name = inputs.spec.tls, inputs.cluster.cluster
    if not tls.enabled:
        return DesiredSecrets()
    if problem := user_secrets.problem(inputs.spec, inputs.cluster, inputs.secrets, inputs.now):
        return DesiredSecrets(problem=problem)
    if tls.client_secret_name:
        client = inputs.secrets[tls.client_secret_name]
        server = inputs.secrets[tls.server_secret(name)]
        problem = user_secrets.unnamed_address(inputs.spec, inputs.secrets, inputs.endpoints)
        return DesiredSecrets(_for_control_plane(inputs, client, server), problem)
    if tls.ca_secret_name:
        return DesiredSecrets(_issued(inputs, Authority.read(inputs.secrets[tls.ca_secret_name])))
    authority, ca_secret = _own_authority(inputs), tls.ca_secret(name)
    if isinstance(authority, Wait):
        return DesiredSecrets(problem=authority)
    # With no owner, the CA stays with the volumes and backups for the clients that trust it.
    kept = {ca_secret: _body(inputs, ca_secret, authority.secret(), owned=False)}
    stored = inputs.secrets.get(ca_secret, Secret())
    if stored.certificates(CERTIFICATE) != authority.pair.chain:
        # A new CA signs nothing until it has been read back, since another operator may be making
        # one too.
        return DesiredSecrets(kept, _STORING)
    if (end := authority.pair.certificate.not_valid_after_utc) <= inputs.now:
        message = f"the CA expired at {timestamp(end)}; raise tls.caGeneration"
        return DesiredSecrets(kept, Wait(Reason.BadCertificate, message, stalled=True))
    problem = None
    if tls.ca_generation < authority.generation:
        # Otherwise raising caGeneration by one, after a leak, would replace nothing.
        message = f"the CA is of generation {authority.generation}; set tls.caGeneration to that"
        problem = Wait(Reason.BadCertificate, message, stalled=True)
    return DesiredSecrets(kept | _issued(inputs, authority), problem)


def _own_authority(inputs: SecretInputs) -> Authority | Wait:
    tls, name = inputs.spec.tls, inputs.cluster.cluster
    stored = inputs.secrets.get(tls.ca_secret(name))
    try:
        authority = Authority.read(stored or Secret())
    except ValueError as error:
        if inputs.ca_generation and tls.ca_generation <= inputs.ca_generation:
            message = (
                f"Secret {tls.ca_secret(name)}: {error if stored else 'it is gone'}. Nothing can "
                f"be issued. Put it back, with the label {inputs.cluster.selector_text}; or set "
                f"tls.caGeneration to {inputs.ca_generation + 1} for a new CA, which existing "
                "clients will not trust"
            )
            return Wait(Reason.CALost, message, stalled=True)
        in_use = inputs.secrets.get(tls.server_secret(name), Secret()).certificates(CA)
        return Authority.new(name, tls.ca_generation, inputs.now, in_use)
    if tls.ca_generation > authority.generation:
        return authority.successor(name, tls.ca_generation, inputs.now)
    leaves = (tls.server_secret(name), tls.peer_secret(name), tls.client_secret(name))
    renewed = all(
        pki.is_issued_by(leaf, authority.pair.certificate)
        for each in leaves
        for leaf in inputs.secrets.get(each, Secret()).certificates(CERTIFICATE)[:1]
    )
    if renewed and inputs.delivered:
        return authority.without_those_before(tls.oldest_trusted_generation)
    return authority


def _issued(inputs: SecretInputs, authority: Authority) -> dict[str, Json]:
    spec, cluster = inputs.spec, inputs.cluster
    tls, name, lifetime = spec.tls, cluster.cluster, spec.tls.lifetime
    pods = cluster.pod_host("*")
    hosts = {"localhost", "127.0.0.1", "::1", *tls.extra_sans, *inputs.external_hosts}
    hosts |= {short for host in (cluster.service_host, pods) for short in cluster.spellings(host)}
    # OpenSSL and gRPC take no wildcard that is followed by a single label.
    hosts |= {f"{cluster.pod(n)}.{cluster.peer_service}" for n in range(MAX_REPLICAS)}
    both = (pki.SERVER, pki.CLIENT)
    profiles = {
        tls.server_secret(name): pki.Profile(name, (pki.SERVER,), lifetime, frozenset(hosts)),
        tls.peer_secret(name): pki.Profile(f"{name} peer", both, lifetime, frozenset({pods})),
        tls.client_secret(name): pki.Profile(names.ROOT_USER, (pki.CLIENT,), lifetime),
    }

    def leaf(secret: str, profile: pki.Profile) -> Secret:
        return authority.leaf(inputs.secrets.get(secret, Secret()), profile, inputs.now)

    bodies = {each: _body(inputs, each, leaf(each, profile)) for each, profile in profiles.items()}
    if spec.cluster_api:
        profile = control_plane.profile(names.API_SERVER_USER)
        server = Secret.decode(bodies[tls.server_secret(name)])
        current = control_plane.current_client(spec.cluster_api, inputs.secrets)
        bodies |= _for_control_plane(inputs, authority.leaf(current, profile, inputs.now), server)
    return bodies


def _for_control_plane(inputs: SecretInputs, client: Secret, server: Secret) -> dict[str, Json]:
    capi, bodies = inputs.spec.cluster_api, {}
    if capi is None:
        return {}
    served = control_plane.already_served(inputs.spec, server, inputs.foreign, inputs.now)
    for name, secret in control_plane.secrets(inputs.spec, client, inputs.endpoints).items():
        if name not in served:
            bodies[name] = _body(inputs, name, secret, owned=False)
            control_plane.mark(bodies[name], capi, inputs.uid)
    return bodies


def _body(inputs: SecretInputs, name: str, secret: Secret, *, owned: bool = True) -> Json:
    cluster = inputs.cluster
    body = secret.body(name, cluster.labels if owned else cluster.kept_labels)
    if owned:
        body["metadata"]["ownerReferences"] = [cluster.owner(inputs.uid)]
    return body
