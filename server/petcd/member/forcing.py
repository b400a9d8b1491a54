"""Refuses force-new-cluster while the cluster can do without it.

The option is for a lost quorum. Used beside members that are still running, it would leave two
clusters under one ID, and clients that cannot tell which of them takes their writes.
"""

import asyncio
from contextlib import closing

from petcd.api.pb.peer_pb2 import Welcome
from petcd.api.pb.state_pb2 import Local, Member
from petcd.config.settings import Config
from petcd.member.inquiry import inquire
from petcd.net.peer_network import PeerNetwork
from petcd.node.faults import MemberError
from petcd.node.roster import Roster
from petcd.raft.quorum import majority_of
from petcd.storage.buffer import Buffer
from petcd.storage.directory import MEMBER, Directory
from petcd.storage.journal import Journal


async def check_force(config: Config, network: PeerNetwork) -> None:
    local, members = await asyncio.to_thread(_read, config)
    # Of two members that are forced at once, at least one hears this from the other.
    network.early_refusal = Welcome(
        verdict=Welcome.FORCING, cluster_id=local.cluster_id, sender=local.member_id
    )
    urls = [member.peer_urls for member in members if member.id != local.member_id]
    welcomes, _ = await inquire(network.dialler, urls)
    running = {
        welcome.sender: welcome
        for welcome in welcomes
        if welcome.cluster_id == local.cluster_id and welcome.sender != local.member_id
    }
    for peer, welcome in running.items():
        if welcome.verdict == Welcome.FORCING:
            raise MemberError(
                f"--force-new-cluster is set on member {peer:x} too. Set it on one member only, "
                "the one with the newest data, and add the others to that one anew"
            )
        voters = {member.id for member in welcome.members if not member.learner}
        able = {each for each in voters & running.keys() if not running[each].standing.unsettled}
        replaced = welcome.standing.has_leader and local.member_id not in voters
        if replaced or len(able) >= majority_of(len(voters)):
            raise MemberError(
                f"--force-new-cluster is refused, since member {peer:x} runs in a cluster that has "
                "a quorum without this member. Nothing was changed. Start without the option or, "
                "to give up that cluster for this member's data, stop its members first"
            )


def _read(config: Config) -> tuple[Local, list[Member]]:
    with closing(Directory(config.data_dir / MEMBER, wal_dir=config.wal_dir)) as disk:
        journal = Journal(disk.log)
        roster = Roster(Buffer(disk.open_state(journal.base.generation)))
        return journal.local(), list(roster.members.values())
