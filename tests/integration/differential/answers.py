"""Takes out of an answer what two correct servers need not agree on."""

from petcd.api.pb import rpc_pb2 as pb


def normalised(request, response):
    """Changes the response in place."""
    header = response.header
    for name in ("cluster_id", "member_id", "raft_term"):
        setattr(header, name, min(getattr(header, name), 1))
    match response:
        case pb.AuthenticateResponse():
            response.token = f"{response.token.count('.') + 1} parts"
        case pb.LeaseGrantResponse() if not request.ID:
            response.ID = min(response.ID, 1)
        case pb.LeaseTimeToLiveResponse():
            response.keys.sort()
            if 0 < response.TTL <= response.grantedTTL:
                response.TTL = response.grantedTTL
        case pb.LeaseLeasesResponse():
            response.leases.sort(key=lambda lease: lease.ID)
        case pb.AuthRoleGetResponse():
            # They come sorted by key. Ties go by their end.
            keys = [grant.key for grant in response.perm]
            if keys == sorted(keys):
                response.perm.sort(key=lambda grant: (grant.key, grant.range_end))
    return response
