"""The Standby service. It puts an attempt in the log, and the leader carries that out."""

from petcd.api import errors, fence
from petcd.api.pb import standby_pb2
from petcd.api.pb.standby_pb2 import ABORTING, Attempt
from petcd.api.pb.state_pb2 import StandbyStep
from petcd.config.checks.standby import endpoint_errors
from petcd.config.urls import Url
from petcd.net.call import Call
from petcd.standby import forcing, status
from petcd.standby.member import StandbyMember
from petcd.state.errors import Refused
from petcd.state.mvcc.skips import clock_revision
from petcd.system.coroutines import Task, Work, settled

# A status shows the source's present revision, if the source tells it within this time.
_FRESH_S = 0.5
_MAX_ENDPOINTS = 32


class StandbyService:
    def __init__(self, member: StandbyMember) -> None:
        self._member = member
        self._context = member.context

    def _answer(self, call: Call, work: Work[bytes]) -> None:
        task = Task(self._context.runtime, work)
        task.when_done(lambda: call.fail(task.error) if task.error else call.reply(task.result()))

    def status(self, call: Call, encoded: bytes) -> None:
        standby_pb2.StandbyStatusRequest.FromString(encoded)
        self._answer(call, self._status())

    async def _status(self) -> bytes:
        context, barrier = self._context, self._member.barrier
        if context.standby.relays:
            await settled(context.runtime, barrier.wait(), _FRESH_S)
        return context.replica.header() + status.status(context, barrier).SerializeToString()

    def promote(self, call: Call, encoded: bytes) -> None:
        request = standby_pb2.PromoteRequest.FromString(encoded)
        if request.dry_run and request.force:
            raise Refused("a forced promotion has no dry run. The status says what would be lost")
        if request.force:
            self._answer(call, self._force())
        else:
            kind = Attempt.DRY_RUN if request.dry_run else Attempt.PROMOTION
            self._answer(call, self._begin(StandbyStep.Begin(attempt=Attempt(kind=kind))))

    async def _force(self) -> bytes:
        context = self._context
        await context.linearize()
        if context.standby.relays and not (context.standby.is_seeding or context.record.lost):
            await forcing.require_source_gone(context)
        begin = StandbyStep.Begin(
            attempt=Attempt(kind=Attempt.FORCED_PROMOTION),
            clock_revision=clock_revision(context.runtime.unix_s()),
        )
        return await self._begin(begin)

    def hand_back(self, call: Call, encoded: bytes) -> None:
        request, config = standby_pb2.HandBackRequest.FromString(encoded), self._context.config
        try:
            urls = sorted({Url.parse(it) for it in request.endpoints}, key=str)
            causes = list(endpoint_errors(config, urls))
        except ValueError as error:
            causes = [str(error)]
        if not 0 < len(request.endpoints) <= _MAX_ENDPOINTS:
            causes = [f"name the client URLs of the target's members, {_MAX_ENDPOINTS} at most"]
        if causes:
            raise errors.Status(errors.Code.INVALID_ARGUMENT, f"petcd: {'; '.join(causes)}")
        if self._context.auth[1] and not (config.standby_user or config.standby_cert):
            raise Refused(
                "auth is enabled, so this cluster must be root at the target. Restart its members "
                "with --standby-user and --standby-password-file, or with --standby-cert"
            )
        begin = StandbyStep.Begin(
            attempt=Attempt(kind=Attempt.HAND_BACK),
            endpoints=map(str, urls),
            former_endpoints=map(str, config.standby_of),
        )
        self._answer(call, self._begin(begin))

    def abort(self, call: Call, encoded: bytes) -> None:
        standby_pb2.AbortRequest.FromString(encoded)
        self._answer(call, self._abort())

    async def _abort(self) -> bytes:
        await self._context.linearize()
        running = self._context.standby.running
        if not running:
            raise Refused("no promotion or hand-back is under way")
        attempt = Attempt(tag=running.tag, error="it was aborted on request")
        advance = StandbyStep.Advance(to=ABORTING, attempt=attempt)
        return await self._context.propose(StandbyStep(advance=advance))

    async def _begin(self, begin: StandbyStep.Begin) -> bytes:
        context = self._context
        await context.linearize()
        context.standby.require_version()
        begin.attempt.tag = fence.new_tag(context.runtime.rng)
        return await context.propose(StandbyStep(begin=begin))
