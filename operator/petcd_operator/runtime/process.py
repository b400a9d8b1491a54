"""Sets the operator's process up: credentials, logs, the workers and kopf."""

import argparse
import asyncio
import logging
import os
import resource
import socket
import sys
from functools import partial
from pathlib import Path

import aiohttp
import kopf
from kubernetes import client, config

from petcd import __version__
from petcd_operator import metrics, names
from petcd_operator.backup.reconcile import BackupReconciler
from petcd_operator.blueprint import Defaults
from petcd_operator.cluster.in_place.orphans import OrphanCheck
from petcd_operator.cluster.members import Network
from petcd_operator.cluster.reconcile import ClusterReconciler
from petcd_operator.kube.api_server import ApiServer, Request
from petcd_operator.kube.client import KubeError, decode
from petcd_operator.kube.watches import Watches
from petcd_operator.runtime import handlers
from petcd_operator.runtime.leader_election import LeaseElection
from petcd_operator.runtime.reachability import Reachability
from petcd_operator.runtime.rebalance import Rebalancer
from petcd_operator.runtime.workers import Workers
from petcd_operator.tenant.decisions import Decisions
from petcd_operator.tenant.reconcile import TenantReconciler
from petcd_operator.tenant.roster import Roster

HEALTH_PORT = 8080

log = logging.getLogger(__name__)


def run(options: argparse.Namespace) -> None:
    configuration = client.Configuration()
    try:
        config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
    except config.ConfigException as error:
        sys.exit(
            f"petcd-operator: not in a pod with a service account ({error}); "
            "install it with its Helm chart or its manifests"
        )

    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("petcd_operator").setLevel(options.log_level.upper())
    if options.log_level == "debug":
        logging.getLogger("kopf").setLevel(logging.DEBUG)
    # A connection is held to each member, and some container runtimes allow only 1024 at first.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    asyncio.run(_serve(configuration, options))


def cluster_domain(resolv_conf: str) -> str:
    """The kubelet lists `NAMESPACE.svc.DOMAIN svc.DOMAIN DOMAIN` for searching."""
    for line in resolv_conf.splitlines():
        words = line.split()
        if words[:1] == ["search"]:
            for suffix in words[1:]:
                # A namespace may itself be named svc.
                if suffix.startswith("svc.") and not suffix.startswith("svc.svc."):
                    return suffix.removeprefix("svc.").rstrip(".")
    return "cluster.local"


async def _serve(configuration: client.Configuration, options: argparse.Namespace) -> None:
    domain = options.cluster_domain or cluster_domain(
        await asyncio.to_thread(Path("/etc/resolv.conf").read_text)
    )
    log.info(
        "petcd-operator %s watches %s; new clusters get image %s and domain %s",
        __version__,
        ", ".join(options.namespace) or "all namespaces",
        options.member_image,
        domain,
    )
    metrics.serve(_any_address())
    # A kept connection could outlive the process that it was made to. With a limit on their
    # number, members that hang would use them up, and the others would seem to hang too.
    to_members = aiohttp.TCPConnector(force_close=True, limit=0)
    async with (
        ApiServer(configuration) as api,
        aiohttp.ClientSession(connector=to_members) as http,
    ):
        await _until_crds_are_served(api)
        defaults = Defaults(options.member_image, domain)
        watches = Watches(api, options.namespace)
        pod_name = os.environ.get("POD_ID") or socket.gethostname()
        election = LeaseElection(api, options.lease, pod_name)
        network = Network(http)
        workers_for = partial(Workers, api=api, watches=watches, leading=election.leading)
        decisions = Decisions(lambda ref: rosters.wake(*ref), lambda ref: tenants.wake(*ref))
        for_roster = partial(Roster, network, decisions)
        rosters: Workers = workers_for(names.KIND, reconciler_of=for_roster, label="TenantRoster")
        for_tenant = partial(TenantReconciler, decisions)
        tenants: Workers = workers_for(names.TENANT_KIND, reconciler_of=for_tenant)
        all_workers = [
            rosters,
            tenants,
            workers_for(names.KIND, reconciler_of=partial(ClusterReconciler, defaults, network)),
            workers_for(names.BACKUP_KIND, reconciler_of=partial(BackupReconciler, defaults)),
            workers_for(names.RESTORE_KIND, reconciler_of=OrphanCheck),
        ]
        reachability = Reachability(api)
        tasks = [asyncio.create_task(watches.run())]
        if options.lease:
            rebalancer = Rebalancer(api, options.lease.partition("/")[0], pod_name)
            tasks.append(asyncio.create_task(rebalancer.run(election.leading)))
        # A replica that has lost the Lease exits, so that it starts again without its clusters'
        # metrics.
        electing, superseded = asyncio.create_task(election.run()), asyncio.Event()
        electing.add_done_callback(lambda _: superseded.set())
        try:
            await kopf.operator(
                registry=handlers.registry(all_workers, reachability, api),
                settings=handlers.settings(),
                standalone=True,
                stop_flag=superseded,
                clusterwide=not options.namespace,
                namespaces=options.namespace,
                liveness_endpoint=f"http://{_any_address()}:{HEALTH_PORT}/healthz",
            )
        finally:
            for task in (*tasks, electing):
                task.cancel()
            await asyncio.gather(*(each.stop() for each in all_workers), reachability.stop())
            await election.resign()


def _any_address() -> str:
    return "[::]" if ":" in os.environ["KUBERNETES_SERVICE_HOST"] else "0.0.0.0"


async def _until_crds_are_served(api: ApiServer) -> None:
    """kopf looks for resources only once, and the CRDs are installed together with this pod."""
    request = Request("GET", f"/apis/{names.API_VERSION}")
    while True:
        try:
            served = decode(request, await api.send(request))["resources"]
            missing = set(names.PLURALS.values()) - {each["name"] for each in served}
            if not missing:
                return
            log.warning("waiting for the CRD of %s to be installed", " and ".join(sorted(missing)))
        except KubeError as error:
            log.warning("waiting for the API server to serve %s: %s", names.API_VERSION, error)
        await asyncio.sleep(2)
